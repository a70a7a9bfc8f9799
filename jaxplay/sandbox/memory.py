"""How much memory the host has for programs, and how much of it each child holds."""

import contextlib
import mmap
import os

_CGROUP_LIMITS = {"": "/sys/fs/cgroup{}/memory.max", "memory": "/sys/fs/cgroup/memory{}/memory.limit_in_bytes"}


def total_mib(setting: int) -> int:
    """By default half of the host's memory, or of a container's limit. The rest is the trainer's."""
    limits = [os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE]
    for line in _read("/proc/self/cgroup").splitlines():
        _, controller, group = line.split(":", 2)
        names = group.split("/") if controller in _CGROUP_LIMITS else []
        texts = (_read(_CGROUP_LIMITS[controller].format("/".join(names[: i + 1]))) for i in range(len(names)))
        limits += [int(text) for text in texts if text.strip().isdecimal()]
    return setting or min(limits) // 2 >> 20


def inherited() -> int:
    """The pages of this process that count as a new child's too, although the two share them."""
    _, resident, of_files, *_ = map(int, (_read("/proc/self/statm") or "0 0 0").split())
    return resident - of_files


def held(pid: int, inherited: int) -> int:
    """The bytes that a child has added, or has copied in its page faults. Without /proc, none."""
    if not (fields := _read(f"/proc/{pid}/stat").rpartition(")")[2].split()):
        return 0
    faults, resident = int(fields[7]), int(fields[21])
    return max(resident - inherited, min(resident, faults)) * mmap.PAGESIZE


def _read(path: str) -> str:
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.read(1 << 16).decode(errors="replace")
    return ""
