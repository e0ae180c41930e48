"""What the benchmarks that change LIBERO's tasks have in common."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from quickroll.benchmarks.lerobot_fields import match_name
from quickroll.benchmarks.libero.benchmark import Libero
from quickroll.benchmarks.libero.published import PublishedFiles
from quickroll.settings.flags import comma_list

SUITES = ("libero_spatial", "libero_object", "libero_goal", "libero_10")
OWN_FLAGS = ("perturbation", "files")


@dataclass(frozen=True)
class PerturbedLibero(Libero):
    """LIBERO's simulator on tasks that a fork has perturbed.

    Attributes:
        files: A clone of the benchmark's repository to read its files from. By default they are downloaded.
    """

    perturbation: str = ""  # Every kind, if empty.
    files: Path | None = None

    not_in_experiment = (*Libero.not_in_experiment, *OWN_FLAGS)
    _kinds: ClassVar[dict[str, str]]  # From each name that is taken to the one that results go by.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.kinds()

    def unverified_reason(self) -> str:
        return "the folder that --env.files names may have changed" if self.files else ""

    def kinds(self) -> list[str]:
        advice = f"Choose from: {', '.join(self.perturbation_order)}."
        typed = [match_name(word, list(self._kinds), "perturbation", advice) for word in comma_list(self.perturbation)]
        return [kind for kind in self.perturbation_order if not typed or kind in map(self._kinds.get, typed)]

    def lerobot_flags(self) -> dict[str, Any]:
        return {name: value for name, value in super().lerobot_flags().items() if name not in OWN_FLAGS}

    @abstractmethod
    def published(self) -> PublishedFiles: ...
