"""LIBERO's flags, which its simulator reads too."""

from dataclasses import dataclass, field
from typing import Literal

from packaging.version import Version

from quickroll.benchmarks.lerobot_fields import MAX_PIXELS, MirroredBenchmark, match_name
from quickroll.interfaces.errors import MAX_SEED, MAX_STEPS, QuickrollError, require_range
from quickroll.settings.flags import comma_list

CAMERAS = {"agentview_image": "image", "robot0_eye_in_hand_image": "image2"}
CONTROL_RATE = 20
FIRST_TO_READ_SRGB = Version("3.3.3")  # From this MuJoCo on, a texture whose PNG has the sRGB flag is drawn darker.


@dataclass(frozen=True)
class LiberoFlags(MirroredBenchmark):
    """The flags of LIBERO and of its perturbed variants.

    Attributes:
        task: A comma list of the suites libero_spatial, libero_object, libero_goal, libero_10 (or libero_long) and
            libero_90.
        task_ids: The ids of the tasks to run in each suite, such as [0,1]. By default all of them run.
        fps: The control rate. Scores at another rate do not compare with published ones.
        episode_length: The step limit. By default each suite has its own.
        obs_type: Whether the policy gets the robot's state as well as the frames.
        camera_name: A comma list of the cameras to render.
        camera_name_mapping: The name of each camera in the observation. By default they are image and image2.
        init_states: Start episode N from LIBERO's init state N. If false, the seed places the objects.
        hard_reset: Make each episode independent of the ones before it. Turning it off saves little time.
        observation_height: The height of a frame, in pixels.
        observation_width: The width of a frame, in pixels.
        control_mode: Whether an action is a movement of the end effector or its target pose.
        is_libero_plus: LeRobot's flag for the LIBERO-plus fork. Use --env.type=libero_plus instead.
        protocol: Whose evaluation loop to follow. It sets the frame size, the step limits and how episodes start.
        num_steps_wait: The number of steps in which the objects settle before the policy acts.
        fixture_seed: Seed each task once with this number, and let each reset draw the next places of the fixtures,
            as OpenVLA-OFT and openpi do. By default each episode's own seed places them.
        texture_colors: Draw the textures as in LIBERO's demonstrations, or as the installed MuJoCo draws them, which
            from 3.3.3 on is darker. lerobot-eval does the latter.
    """

    task: str = "libero_10"
    task_ids: list[int] | None = None
    fps: int = CONTROL_RATE
    episode_length: int | None = None
    obs_type: Literal["pixels", "pixels_agent_pos"] = "pixels_agent_pos"
    camera_name: str = ",".join(CAMERAS)
    camera_name_mapping: dict[str, str] | None = None
    init_states: bool = True
    hard_reset: bool = True
    observation_height: int = 360
    observation_width: int = 360
    control_mode: Literal["relative", "absolute"] = "relative"
    is_libero_plus: bool = False
    protocol: Literal["lerobot", "openvla", "openpi", "starvla", "groot"] = field(default="lerobot", kw_only=True)
    num_steps_wait: int = field(default=10, kw_only=True)
    fixture_seed: int | None = field(default=None, kw_only=True)
    texture_colors: Literal["original", "installed"] = field(default="original", kw_only=True)

    def __post_init__(self) -> None:
        require_range("--env.fps", self.fps, 1, 500)
        require_range("--env.observation_height", self.observation_height, 4, MAX_PIXELS)
        require_range("--env.observation_width", self.observation_width, 4, MAX_PIXELS)
        if self.episode_length is not None:
            require_range("--env.episode_length", self.episode_length, 1, MAX_STEPS)
        require_range("--env.num_steps_wait", self.num_steps_wait, 0, 1000)
        if self.fixture_seed is not None:
            require_range("--env.fixture_seed", self.fixture_seed, 0, MAX_SEED)
            if dropped := [name for name in ("init_states", "hard_reset") if not getattr(self, name)]:
                raise QuickrollError(
                    f"--env.{dropped[0]}=false cannot be combined with --env.fixture_seed={self.fixture_seed}, which "
                    "--env.protocol sets: that sequence of fixtures is one of hard resets to LIBERO's init states. "
                    f"Drop --env.{dropped[0]}, or pass --env.fixture_seed=null to seed each episode by itself."
                )
        if not self.hard_reset and not self.init_states:
            raise QuickrollError("--env.hard_reset=false needs --env.init_states=true.")
        if self.is_libero_plus and self.lerobot_type != "libero_plus":
            raise QuickrollError("For LIBERO-plus, use --env.type=libero_plus.")
        if not self.camera_names():
            raise QuickrollError(f"--env.camera_name is empty. Choose from: {', '.join(CAMERAS)}.")

    def camera_names(self) -> dict[str, str]:
        """From LIBERO's name of each chosen camera to the observation's."""
        mapping = CAMERAS if self.camera_name_mapping is None else self.camera_name_mapping
        chosen = [match_name(word, list(CAMERAS), "LIBERO camera") for word in comma_list(self.camera_name)]
        if unmapped := [camera for camera in chosen if camera not in mapping]:
            raise QuickrollError(f"--env.camera_name_mapping has no name for {unmapped[0]}. Add one.")
        names = {camera: mapping[camera] for camera in chosen}
        if len(set(names.values())) < len(names):
            raise QuickrollError("--env.camera_name_mapping gives both cameras one name. Give each a name of its own.")
        return names

    @property
    def restores_colors(self) -> bool:
        return self.texture_colors == "original" and self._mujoco() >= FIRST_TO_READ_SRGB

    def _mujoco(self) -> Version:
        return Version(self.versions().get("mujoco", "0"))
