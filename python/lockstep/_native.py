"""Finds the native libraries, which lie in the package as `cmake --install` lays them out."""

import functools
from ctypes import CDLL, RTLD_GLOBAL, RTLD_LOCAL
from pathlib import Path

LIBRARY = "liblockstep.so.1"
PROGRAM = "liblockstep_main.so"


class Error(RuntimeError):
    """Bad usage or input, or a machine that can't do what was asked. A divergence is no Error."""


def prefix_dir() -> Path:
    """What to put in CMAKE_PREFIX_PATH for `find_package(lockstep)`."""
    return Path(__file__).parent


def include_dir() -> Path:
    """The folder that has lockstep/drafter.h."""
    return prefix_dir() / "include"


@functools.cache
def load(name: str) -> CDLL:
    # In a rank, a drafter's library must find the program's recorder before any other.
    mode = RTLD_GLOBAL if name == PROGRAM else RTLD_LOCAL
    try:
        return CDLL(str(prefix_dir() / "lib" / name), mode)
    except OSError as error:
        raise Error(f"{error}; install Lockstep again with pip, on this machine") from error
