"""Synthetic cases, for the demo, the tests and the benchmarks."""
