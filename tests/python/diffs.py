"""Files for `lockstep diff`, written by the real libraries."""

import json
import shutil
from pathlib import Path

import numpy as np
from support import NATIVE, finding, run

DIFF = (NATIVE, "diff", "--out=run")


def message_of(left, right):
    np.save("a.npy", left)
    np.save("b.npy", right)
    return finding(run(*DIFF, "a.npy", "b.npy", expect=1).report, "equal").message


def safetensors(dtype, shape, data, **metadata):
    entry = {"dtype": dtype, "shape": shape, "data_offsets": [0, len(data)]}
    header = json.dumps({"x": entry, "__metadata__": metadata}).encode()
    return len(header).to_bytes(8, "little") + header + bytes(data)


def write_files(folder, files):
    """Bytes as they are, a dict by savez, anything else by save; a tuple is several records."""
    for name, content in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        with Path(folder, name).open("wb") as file:
            for record in content if isinstance(content, tuple) else [content]:
                if isinstance(record, bytes):
                    file.write(record)
                elif isinstance(record, dict):
                    np.savez(file, **record)
                else:
                    np.save(file, record)


def diff_files(left, right, *options, expect):
    """All that it prints for two folders with these files."""
    for folder, files in (("a", left), ("b", right)):
        shutil.rmtree(folder, ignore_errors=True)
        write_files(folder, files)
    outcome = run(*DIFF, "a", "b", *options, expect=expect)
    return outcome.out + outcome.err


def diff_contents(left, right, *options, expect):
    return diff_files({"1.bin": left}, {"1.bin": right}, *options, expect=expect)


def write_steps(count, change=lambda rank, step, tensors: None, name="step_{}.npz"):
    for rank in range(2):
        Path(f"rank{rank}").mkdir()
        for step in range(count):
            tensors = {
                "q": np.full((2, 3), step, np.float32),
                "epoch": np.array([step]),
                "error": np.zeros(2, int),
                "sticky": np.zeros(2, int),
            }
            change(rank, step, tensors)
            np.savez(f"rank{rank}/{name.format(step, rank)}", **tensors)
    return (*DIFF, "rank0", "rank1")
