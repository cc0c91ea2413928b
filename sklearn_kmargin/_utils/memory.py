"""A clear refusal, before an allocation that the machine could not survive."""

import os
import re
from pathlib import Path

# Smaller requests are not worth a look at the system's files.
_ALWAYS_GRANTED = 2**28


def _read(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""


def available_memory() -> float:
    """The bytes that this process can still take, or infinity where that is unknown."""
    limits = [float("inf")]
    if found := re.search(r"MemAvailable:\s+(\d+) kB", _read("/proc/meminfo")):
        limits.append(int(found[1]) * 1024)
    elif "SC_PHYS_PAGES" in getattr(os, "sysconf_names", ()):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        if (container := _read(path).strip()).isdigit():
            pages = _read("/proc/self/statm").split()
            limits.append(int(container) - int(pages[1]) * os.sysconf("SC_PAGE_SIZE"))
    return min(limits)


def fits_in_memory(n_bytes: float) -> bool:
    return n_bytes < _ALWAYS_GRANTED or n_bytes <= available_memory()


def require_memory(n_bytes: float, purpose: str, way_out: str) -> None:
    if not fits_in_memory(n_bytes):
        raise MemoryError(
            f"{purpose} needs {n_bytes / 2**30:.3g} GB of memory, but only "
            f"{available_memory() / 2**30:.3g} GB is available. {way_out}"
        )
