"""Whole commands, timed beside the baselines. `docs/benchmarks.md` has the method."""
