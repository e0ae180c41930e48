"""The OpenGL renderer of a run."""

from dataclasses import dataclass, field

SOFTWARE = "software"
VULKAN_DEVICE = "QUICKROLL_VULKAN_DEVICE"  # Tells a worker which device SAPIEN is to draw on: "cpu", or "cuda:N".


@dataclass(frozen=True)
class Renderer:
    name: str  # Part of the experiment: "egl (software)", "egl (NVIDIA Corporation)".
    environment: dict[str, str] = field(default_factory=dict)
    card: int = 0  # As CUDA counts.

    @property
    def on_gpu(self) -> bool:
        return self.name != "none" and SOFTWARE not in self.name


NO_RENDERER = Renderer("none")
