"""robosuite, and the simulator that robomimic, MimicGen and RoboCasa share with it."""
