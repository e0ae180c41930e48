"""What a run has found: its store, its identity, its summary and the statistics."""
