"""How a workflow tells its caller what is happening."""

import logging


class Progress:
    """Logs notices and ignores the rest. Its methods may be called from any thread."""

    def notice(self, text: str) -> None:
        logging.getLogger("quickroll").log(logging.WARNING if text.startswith("Warning") else logging.INFO, text)

    def update(self, finished: int, total: int, successes: int, errors: int) -> None:
        """Counts include the episodes that were stored before."""

    def frames(self, drawn: int, total: int) -> None:
        """Of a replay."""
