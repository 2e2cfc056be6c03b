"""The checks of `docs/protocol.md`, one to a module."""
