"""The run folder: its databases, its locks, and who may write to it."""
