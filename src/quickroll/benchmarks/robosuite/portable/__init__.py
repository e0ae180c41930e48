"""ManiSkill's episodes, in whichever Python has the simulator."""
