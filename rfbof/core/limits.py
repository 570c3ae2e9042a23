"""Refusing, before the long work, a job that cannot fit in memory or on the disk."""

import shutil
from contextlib import suppress
from pathlib import Path

from rfbof.core.errors import RfbofError

CONTAINER_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")
ALWAYS_FITS = 2**28  # Less than importing the libraries takes.


def memory_limit() -> int:
    """The machine's memory, or less if a container or `ulimit` says so."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # There is no such container, or its limit is "max".
            limits.append(int(path.read_text()))
    if psutil.LINUX:
        limits += [psutil.Process().rlimit(kind)[0] for kind in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA)]
    return min(limit for limit in limits if limit > 0)


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"


def check_memory(need: float, job: str, remedy: str) -> None:
    """`need` should err on the low side, so that no job that would fit is refused."""
    if need > ALWAYS_FITS and need > (limit := memory_limit()):
        raise RfbofError(
            f"{job} needs at least {_gigabytes(need)} of memory, and there is {_gigabytes(limit)}. {remedy}"
        )


def check_disk(need: float, folder: Path, job: str, remedy: str) -> None:
    if need > (free := shutil.disk_usage(folder).free):
        raise RfbofError(f"{job} needs about {_gigabytes(need)} in {folder}, which has {_gigabytes(free)}. {remedy}")
