"""What the kernel says: how much memory the host has for programs, and what each child holds and is doing."""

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
    if not (fields := _stat(pid)):
        return 0
    faults, resident = int(fields[7]), int(fields[21])
    return max(resident - inherited, min(resident, faults)) * mmap.PAGESIZE


def activity(pid: int) -> tuple[bool, int, int]:
    """Whether any thread wants to run, how often the threads have gone to sleep, and their CPU time in ticks.

    That tells a program that sleeps from one that its host holds up. Without /proc, every child seems to be asleep.
    """
    awake, naps = False, 0
    try:
        for thread in os.listdir(f"/proc/{pid}/task"):
            status = _read(f"/proc/{pid}/task/{thread}/status")
            awake |= status.rpartition("\nState:")[2].split()[0] in "RDTt"  # Running, on a disk, or stopped.
            naps += int((status.rpartition("\nvoluntary_ctxt_switches:")[2].split() or ["0"])[0])
        return awake, naps, sum(map(int, _stat(pid)[11:13]))
    except (OSError, ValueError, IndexError):
        return False, 0, 0


def _stat(pid: int) -> list[str]:
    """The fields after the process's name."""
    return _read(f"/proc/{pid}/stat").rpartition(")")[2].split()


def _read(path: str) -> str:
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.read(1 << 16).decode(errors="replace")
    return ""
