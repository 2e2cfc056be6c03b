"""The contracts, and the client that talks to them over JSON-RPC."""
