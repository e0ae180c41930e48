"""Importing LeRobot, building its config classes from plain data, and all that differs between its versions."""
