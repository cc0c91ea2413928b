"""A clear refusal, before an allocation that the machine could not survive."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# Smaller requests are not worth a look at the system's files.
_ALWAYS_GRANTED = 2**28
_PROC = Path("/proc")


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _bytes(text: str, label: str = "", default: float = math.inf) -> float:
    """The amount on the line that starts with `label`. Words such as "max" give the default."""
    found = re.search(rf"^{label}[ \t]*(\d+)( kB)?", text, re.MULTILINE)
    return int(found[1]) * (1024 if found[2] else 1) if found else default


def _machine_room() -> float:
    installed = math.inf
    if "SC_PHYS_PAGES" in getattr(os, "sysconf_names", ()):
        installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return _bytes(_read(_PROC / "meminfo"), "MemAvailable:", installed)


def _control_groups() -> Iterator[Path]:
    """The folders of this process's memory cgroup and of those above it, in version 1 or 2."""
    memberships, mounts = _read(_PROC / "self/cgroup"), _read(_PROC / "self/mountinfo")
    for membership, kind in (
        (r"^\d+:(?:\w+,)*memory(?:,\w+)*:(.*)", r"cgroup \S+ \S*\bmemory\b"),
        (r"^0::(.*)", "cgroup2 "),
    ):
        if not (found := re.search(membership, memberships, re.MULTILINE)):
            continue
        group = PurePosixPath(found[1])
        for mount in re.findall(rf"^\S+ \S+ \S+ (\S+) (\S+) .* - {kind}", mounts, re.MULTILINE):
            # A container mounts only its own branch. The kernel writes odd characters in octal.
            branch, top = (re.sub(r"\\(\d{3})", lambda m: chr(int(m[1], 8)), p) for p in mount)
            below = group.relative_to(branch) if group.is_relative_to(branch) else PurePosixPath()
            yield from (Path(top, level) for level in (below, *below.parents))


def _group_room(folder: Path) -> float:
    """A cgroup's limit, less what all its processes hold. Cached files give way, so are free."""
    stat = _read(folder / "memory.stat")
    if limit := _read(folder / "memory.max"):
        return _bytes(limit) - _bytes(stat, "anon ", 0) - _bytes(stat, "shmem ", 0)
    own = _bytes(_read(folder / "memory.limit_in_bytes"))
    inherited = _bytes(stat, "hierarchical_memory_limit ")
    return min(own, inherited) - _bytes(stat, "total_rss ", 0) - _bytes(stat, "total_shmem ", 0)


def _imposed_rooms() -> dict[str, float]:
    """What is left under each limit that Linux can put on a process, by the limit's name."""
    limits, status = _read(_PROC / "self/limits"), _read(_PROC / "self/status")
    return {
        "ulimit -v": _bytes(limits, "Max address space") - _bytes(status, "VmSize:", 0),
        "ulimit -d": _bytes(limits, "Max data size") - _bytes(status, "VmData:", 0),
        "the cgroup of this container, job or service": min(
            map(_group_room, _control_groups()), default=math.inf
        ),
    }


def available_memory() -> float:
    """The bytes that this process can still take, or infinity where that is unknown."""
    return max(0, min(_machine_room(), *_imposed_rooms().values()))


def fits_in_memory(n_bytes: float) -> bool:
    return n_bytes < _ALWAYS_GRANTED or n_bytes <= available_memory()


def require_memory(n_bytes: float, purpose: str, way_out: str) -> None:
    if fits_in_memory(n_bytes):
        return
    limit, room = min(_imposed_rooms().items(), key=lambda item: item[1])
    cause = f" Memory is limited by {limit}." if room < n_bytes <= _machine_room() else ""
    raise MemoryError(
        f"{purpose} needs {n_bytes / 2**30:.3g} GB of memory, but only "
        f"{available_memory() / 2**30:.3g} GB is available. {way_out}{cause}"
    )
