"""What LeRobot's own results leave unsaid."""

LIBEROS = ("libero", "libero_plus", "libero_pro")  # As values of --env.type.
LIBERO_INIT_STATES = 50


def init_states_of(group: str) -> int | None:
    """How many init states a task of this group has, if LeRobot picks them by the episode's index."""
    return LIBERO_INIT_STATES if group.startswith("libero") else None
