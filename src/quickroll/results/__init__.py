"""The store and every view of it."""
