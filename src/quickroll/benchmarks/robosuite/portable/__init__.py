"""The episodes of robosuite, in whichever Python has the simulator."""
