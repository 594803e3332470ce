"""The `lockstep` command: the native program, which can load Python drafters from here."""

import os
import sys
from ctypes import c_char_p

from lockstep import _loader, _native


def _strings(words: list[str]) -> object:
    return (c_char_p * (len(words) + 1))(*map(os.fsencode, words), None)


def main() -> int:
    try:
        program = _native.load("liblockstep_main.so")
    except _native.Error as error:
        print(f"lockstep: {error}", file=sys.stderr)
        return 3
    again = [sys.executable, "-m", "lockstep"]
    return int(
        program.lockstep_main(len(sys.argv), _strings(sys.argv), _strings(again), _loader.load)
    )


if __name__ == "__main__":
    sys.exit(main())
