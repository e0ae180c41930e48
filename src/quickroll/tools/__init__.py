"""The commands that work on a run or on the machine: doctor, autotune, replay, record and merge."""
