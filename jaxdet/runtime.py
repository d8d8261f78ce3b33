"""Process-wide settings that make JAX start and run faster."""

import ctypes
import importlib.util
import os
import platform
from functools import cache

from jaxdet import machine

_CACHE_LIMIT_BYTES, _LEAST_CACHED_SECONDS = 4 * 2**30, 0.1
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h


@cache
def configure() -> None:
    _keep_freed_memory()
    _cache_compilations()


def _keep_freed_memory() -> None:
    """XLA frees a CPU step's scratch memory after each call. Paging it in again is slow.

    Only threads that start later are affected. An accelerator's plugin, or any `MALLOC_` variable
    of the user's, leaves the allocator as it is.
    """
    accelerated = any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
    chosen = any(name.startswith("MALLOC_") for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not (accelerated or chosen):
        for option, value in ((_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1), (_M_TRIM_THRESHOLD, -1)):
            ctypes.CDLL(None).mallopt(option, value)


def _cache_compilations() -> None:
    """Keeps compiled programs on disk, unless the user has chosen a place already."""
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(machine.cache_folder() / "xla"))
        jax.config.update("jax_compilation_cache_max_size", _CACHE_LIMIT_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", _LEAST_CACHED_SECONDS)
