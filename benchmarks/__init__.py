"""Timings beside baselines: `python -m benchmarks [SUITE ...]`."""
