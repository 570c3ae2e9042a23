"""Settings of a whole process. They are for one that is ours alone, never for a program that imports the package."""

import atexit
import ctypes
import gc
import platform

# The names and numbers of glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -3, -4, -8
OBJECTS_BETWEEN_COLLECTIONS = 20_000


def _set_allocator(options: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for option, value in options.items():
            ctypes.CDLL(None).mallopt(option, value)


def tune_process() -> None:
    """Spend less time on getting and freeing memory. Call it before the libraries are imported."""
    # The libraries make many objects that live to the end. Searching those for cycles finds none.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    # Each picture's arrays would go back to the system, which must clear their pages for the next picture's.
    _set_allocator({M_ARENA_MAX: 1, M_MMAP_THRESHOLD: 2**25, M_TRIM_THRESHOLD: 2**27})


def reuse_large_arrays() -> None:
    """Keep even their memory once it is freed, for work that needs the same sizes again and again, as splits do."""
    _set_allocator({M_MMAP_MAX: 0, M_TRIM_THRESHOLD: 2**30})
