"""What this process may really use, which in a container or a SLURM job is less than the machine has."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path

import psutil

GIGABYTE = 1e9


def usable_cores() -> int:
    import joblib

    cores = int(joblib.cpu_count())  # Knows affinity and container quotas.
    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    return min(cores, int(granted)) if granted.isdigit() else cores


def default_threads(cores: int) -> int:
    """PyTorch's own choice, held to `cores`."""
    asked = os.environ.get("OMP_NUM_THREADS", "").strip()
    return int(asked) if asked.isdigit() and int(asked) else min(cores, psutil.cpu_count(logical=False) or cores)


def free_gigabytes() -> float:
    limits = [float(psutil.virtual_memory().available), *cgroup_headroom(Path("/sys/fs/cgroup"), _own_cgroups())]
    if megabytes := int(os.environ.get("SLURM_MEM_PER_NODE") or 0):
        limits.append(megabytes * 2**20)
    return min(limits) / GIGABYTE


def _own_cgroups() -> list[str]:
    listing = Path("/proc/self/cgroup")
    return [line.split(":", 2)[2] for line in listing.read_text().splitlines()] if listing.exists() else []


def cgroup_headroom(root: Path, groups: list[str]) -> list[float]:
    """Bytes left under each memory limit on `groups` and their parents. File cache counts as free."""
    layouts = [(root, "memory.max", "anon"), (root / "memory", "memory.limit_in_bytes", "total_rss")]
    levels = {level for group in groups for level in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents)}
    headroom = []
    for base, limit_file, used_field in layouts:
        for level in levels:
            with contextlib.suppress(OSError, ValueError, KeyError):  # No such level, or its limit is "max".
                used = dict(map(str.split, (base / level / "memory.stat").read_text().splitlines()))[used_field]
                headroom.append(float((base / level / limit_file).read_text()) - float(used))
    return headroom


def tree_gigabytes(pid: int) -> float:
    return _tree_total(pid, lambda member: member.memory_info().rss) / GIGABYTE


def tree_cpu_seconds(pid: int) -> float:
    return _tree_total(pid, lambda member: sum(member.cpu_times()[:2]))


def _tree_total(pid: int, amount: Callable[[psutil.Process], float]) -> float:
    """Over a process and those that it started. It is zero if the process has ended."""
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(pid)
        return float(sum(map(amount, (root, *root.children(recursive=True)))))
    return 0.0
