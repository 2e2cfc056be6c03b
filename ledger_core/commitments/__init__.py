"""The hashes that go on the chain, and what they open to."""
