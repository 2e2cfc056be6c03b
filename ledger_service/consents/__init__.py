"""Consents, and the one path by which they are written."""
