"""Seeded fuzzing. For a long run: `FUZZ_TIMES=100 FUZZ_SEED=7 pytest --timeout 0 tests/fuzz`."""
