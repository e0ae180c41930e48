"""LIBERO, as LeRobot runs it."""
