"""Adapters that list a benchmark's tasks and simulate them."""
