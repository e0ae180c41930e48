"""Any Gymnasium environment, and any `Benchmark` that is in no package."""
