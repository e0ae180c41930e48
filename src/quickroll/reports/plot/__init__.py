"""Curves for a paper: each method's score against the training step or a varied flag."""
