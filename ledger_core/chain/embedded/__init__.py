"""A one-node chain in a SQLite file. It is the only importer of py-evm."""
