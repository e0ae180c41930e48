"""Meta-World, as LeRobot runs it."""
