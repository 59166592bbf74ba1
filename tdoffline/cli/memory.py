"""How the command's process manages memory. A library must leave such settings alone."""

import ctypes
import gc
import platform

# From malloc.h: M_TRIM_THRESHOLD, M_MMAP_THRESHOLD and M_ARENA_MAX.
_GLIBC_SETTINGS = {-1: 1 << 29, -3: 1 << 28, -8: 1}


def settle_memory() -> None:
    """Call this once the libraries are imported."""
    # Searching the libraries' objects for garbage, now and at exit, would slow a small job.
    gc.freeze()
    gc.enable()
    # Reusing freed arrays, in place of asking for fresh pages, saves a fifth on a large table.
    if platform.libc_ver()[0] == "glibc":
        for setting, value in _GLIBC_SETTINGS.items():
            ctypes.CDLL(None).mallopt(setting, value)
