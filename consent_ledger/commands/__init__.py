"""The subcommands of `consent-ledger`. Each is a client of the REST API."""
