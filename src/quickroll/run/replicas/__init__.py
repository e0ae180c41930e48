"""Running one policy in several processes: one on each card, or one on each core."""
