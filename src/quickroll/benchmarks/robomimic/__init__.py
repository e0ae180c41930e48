"""The tasks of robomimic and MimicGen, and the environment that a robomimic checkpoint names."""
