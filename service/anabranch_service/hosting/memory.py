"""The memory that this process may use."""

from contextlib import suppress
from pathlib import Path

import psutil


def usable_memory(root: Path = Path("/")) -> int:
    """The machine's bytes, or the limit of the container (the control group) if that is lower."""
    limits = [psutil.virtual_memory().total]
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            mount, file = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
            # Every group above ours limits it too. In a container, ours may be mounted as the top one.
            group = Path(name.lstrip("/"))
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):  # A group with no limit says "max".
                    limits.append(int((root / "sys/fs/cgroup" / mount / folder / file).read_text()))
    return min(limits)
