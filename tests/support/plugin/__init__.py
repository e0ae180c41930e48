"""A LeRobot plugin, with an environment type and a policy family that quickroll has never heard of."""
