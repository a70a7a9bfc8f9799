"""What the kernel says a child is doing, which tells a program that sleeps from one that its host holds up."""

import os


def look(pid: int) -> tuple[bool, int, int]:
    """Whether any thread wants to run, how often the threads have gone to sleep, and their CPU time in ticks.

    Without /proc, every child seems to be asleep.
    """
    awake, naps = False, 0
    try:
        for thread in os.listdir(f"/proc/{pid}/task"):
            with open(f"/proc/{pid}/task/{thread}/status", "rb") as file:
                status = file.read()
            awake |= status.rpartition(b"\nState:")[2].split()[0] in b"RDTt"  # Running, on a disk, or stopped.
            naps += int((status.rpartition(b"\nvoluntary_ctxt_switches:")[2].split() or [b"0"])[0])
        with open(f"/proc/{pid}/stat", "rb") as file:
            return awake, naps, sum(map(int, file.read().rpartition(b")")[2].split()[11:13]))
    except (OSError, ValueError, IndexError):
        return False, 0, 0
