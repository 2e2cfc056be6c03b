"""Carries stored versions to the chain, in order and once each."""
