"""Comparing runs on the episodes that they share."""
