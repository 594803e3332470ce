"""Finds and calls the native libraries, which lie in the package as `cmake --install` puts them."""

import functools
import importlib
import sys
from collections.abc import Callable
from ctypes import CDLL, RTLD_GLOBAL, RTLD_LOCAL, Structure, byref, c_char_p, c_void_p
from pathlib import Path

LIBRARY = "liblockstep.so.1"
PROGRAM = "liblockstep_main.so"
_PROGRAM_WITHOUT_MPI = "liblockstep_main_without_mpi.so"

in_rank = False
"""Whether this process is the program, and has begun to load a drafter."""


class Error(RuntimeError):
    """Bad usage or input, or a machine that can't do what was asked. A divergence is no Error."""


def prefix_dir() -> Path:
    """What to put in CMAKE_PREFIX_PATH for `find_package(lockstep)`."""
    return Path(__file__).parent


def include_dir() -> Path:
    """The folder that has lockstep/drafter.h."""
    return prefix_dir() / "include"


def _load_shared_dependencies() -> None:
    """A process keeps the first library of each name, and a conda environment needs its own."""
    for module in ("hashlib", "zlib"):
        importlib.import_module(module)
    # Any version of those serves us, but the C++ library must also be as new as our compiler's.
    pattern = "libstdc++.so.6.0.[0-9][0-9]"
    own = list(Path(sys.base_prefix, "lib").glob(pattern))
    system = [*Path("/usr/lib").glob(f"*-linux-gnu/{pattern}"), *Path("/usr/lib64").glob(pattern)]
    if own and system:
        CDLL(str(max(own + system, key=lambda path: path.name)))


@functools.cache
def load(name: str) -> CDLL:
    # In a rank, a drafter's library must find the program's recorder before any other.
    mode = RTLD_GLOBAL if name == PROGRAM else RTLD_LOCAL
    try:
        _load_shared_dependencies()
        return CDLL(str(prefix_dir() / "lib" / name), mode)
    except OSError as error:
        if name == PROGRAM and (prefix_dir() / "lib" / _PROGRAM_WITHOUT_MPI).exists():
            return load(_PROGRAM_WITHOUT_MPI)
        raise Error(f"{error}; install Lockstep again with pip, on this machine") from error


@functools.cache
def _function(name: str) -> Callable[..., bytes | None]:
    function = load(LIBRARY)[f"lockstep_{name}"]
    function.restype = c_char_p
    return function


def call(name: str, *arguments: object) -> None:
    """Calls the library's `lockstep_NAME`, and raises the lockstep_error that it returns."""
    error = _function(name)(*arguments)
    if error is not None:
        raise Error(error.decode(errors="replace"))


class Handle:
    """What `lockstep_KIND_create` makes. Only `close` frees it."""

    def __init__(self, kind: str, options: Structure) -> None:
        self._kind = kind
        self._pointer = c_void_p()
        call(f"{kind}_create", byref(options), byref(self._pointer))

    @property
    def pointer(self) -> c_void_p:
        if not self._pointer:
            raise Error(f"the {self._kind} is closed")
        return self._pointer

    def close(self) -> None:
        pointer, self._pointer = self._pointer, c_void_p()
        if pointer:
            getattr(load(LIBRARY), f"lockstep_{self._kind}_destroy")(pointer)
