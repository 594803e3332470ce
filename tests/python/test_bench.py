"""`bench` and `compare`. No test here asserts a time: those that `compare` judges are made up."""

import csv
import json
import os
import re
import shutil
from pathlib import Path

import pytest
from support import BOTH_BACKENDS, BUILD, EXAMPLES, HERE, NATIVE, compile_c, finding, run

BENCH = (NATIVE, "bench", "--vocab=600", "--markov-rank=8", "--repetitions=3", "--rounds=4")
HOST_DRAFTER = BUILD / "lib/libhost_drafter.so"
SAMPLE = HERE.parent / "samples/bench-1"


def table_in(file):
    with Path(file).open(newline="") as lines:
        return list(csv.DictReader(lines))


def make_up_times(file, by_step):
    rows = [{**row, "us_per_round": by_step[row["step"]]} for row in table_in(file)]
    with Path(file).open("w", newline="") as lines:
        writer = csv.DictWriter(lines, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


@BOTH_BACKENDS
def test_every_step_is_checked_timed_and_stored(backend):
    outcome = run(*BENCH, "--backend", backend, "--batch=2", "--out=run", env={"SECRET": "hunter2"})
    steps = ["unfused", "fused", *{"host": ["mpi"], "cuda": ["nccl", "eager"]}[backend]]
    steps += ["flat", "sorted", "masked", "model", "uncached", "soak", "oracle"]
    rows = table_in("run/rows.csv")
    assert [(row["step"], row["batch"], row["depth"], row["rep"]) for row in rows] == [
        (step, "2", "5", str(rep)) for step in steps for rep in range(3)
    ]
    assert all(float(row["us_per_round"]) > 0 <= int(row["minor_faults"]) for row in rows)
    assert [case["verdict"] for case in outcome.report.data["cases"]] == ["pass"] * len(steps)
    assert {"advance", "link", "oracle"} <= set(outcome.report.data["checks_run"])
    assert outcome.report.data["cases"][-1]["rounds_checked"] == 12
    environment = Path("run/env.json").read_text()
    assert "hunter2" not in environment
    assert json.loads(environment)["machine"]["backend"] == backend
    assert [row["artifact"] for row in table_in("run/manifest.csv")] == ["rows.csv", "env.json"]
    assert "0 slower" in run(NATIVE, "compare", "run", "run", expect=3).out


def test_two_drafters_take_turns_and_a_wrong_one_gets_no_figure():
    both = (*BENCH, "--step=drafter,against", "--drafter", HOST_DRAFTER, "--against", HOST_DRAFTER)
    run(*both, "--markov-rank=0", "--out=run")
    assert {row["step"] for row in table_in("run/rows.csv")} == {"drafter", "against"}
    make_up_times("run/rows.csv", {"drafter": 100, "against": 100})
    assert "too few repetitions" in run(NATIVE, "compare", "run", expect=3).out
    make_up_times("run/rows.csv", {"drafter": 10_000, "against": 100})
    assert "1 slower" in run(NATIVE, "compare", "run", expect=1).out

    wrong = run(*both, "--markov-rank=0", "--against-option=bug=no-offset", "--out=run", expect=1)
    assert finding(wrong.report, "oracle").case == "against-b4-d5"
    assert not Path("run/rows.csv").exists()
    assert Path("run/rows.1.csv").exists()


def test_a_drafter_that_stops_working_gets_no_figure():
    source = (EXAMPLES / "host_drafter.c").read_text()
    start = source.index("{", source.index(" enqueue(")) + 1
    lazy = source[:start] + "static int calls; if (++calls > 8) return NULL;" + source[start:]
    library = compile_c(lazy, "-shared", "-fPIC", "-lm")
    bench = (*BENCH, "--markov-rank=0", "--drafter", library, "--out=run")
    assert finding(run(*bench, "--step=drafter", expect=1).report, "oracle")
    assert "add it to --step" in run(*bench, "--step=soak", expect=2).message


def test_compare_refuses_another_markov_rank():
    for rank in (8, 9):
        run(*BENCH, "--step=uncached", "--backend=host", f"--markov-rank={rank}", f"--out={rank}")
    assert "at Markov rank 8, and then 9" in run(NATIVE, "compare", "8", "9", expect=2).message


def test_a_library_older_than_its_source_is_refused():
    shutil.copy(HOST_DRAFTER, "libmine.so")
    os.utime("libmine.so", (1, 1))
    Path("mine.c").touch()
    entry = {"directory": str(Path.cwd()), "file": "mine.c", "command": "cc -o x/mine.dir/mine.o"}
    Path("compile_commands.json").write_text(json.dumps([entry]))
    bench = (*BENCH, "--markov-rank=0", "--step=drafter", "--drafter=./libmine.so")
    assert "is older than" in run(*bench, expect=2).message
    run(*bench, "--allow-stale")


def lockstep_built_from_here():
    """A copy of the program, in which the path of its sources is the current folder's."""
    cache = (BUILD / "CMakeCache.txt").read_bytes()
    (source,) = re.findall(rb"^lockstep_SOURCE_DIR:STATIC=(.*)$", cache, re.MULTILINE)
    copy = Path(shutil.copy(NATIVE, "lockstep")).absolute()
    here = b".".ljust(len(source), b"/")
    copy.write_bytes(copy.read_bytes().replace(source + b"\0", here + b"\0"))
    return copy


def test_a_binary_older_than_its_source_is_refused():
    def write(name, time):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
        os.utime(name, (time, time))

    bench = (lockstep_built_from_here(), *BENCH[1:], "--backend=host", "--step=fused")
    long_ago, far_ahead = 1, 2**32
    write("kernels/cuda/mine.cuh", long_ago)
    write("kernels/notes.txt", far_ahead)
    write("tests/mine.cpp", far_ahead)
    run(*bench)

    write("kernels/cuda/mine.cuh", far_ahead)
    message = run(*bench, expect=2).message
    assert message.startswith("this lockstep is older than")
    assert "kernels/cuda/mine.cuh; build it again, or give --allow-stale" in message
    run(*bench, "--allow-stale")


def changed_sample(factor, step="fused"):
    shutil.copytree(SAMPLE, "new", dirs_exist_ok=True)
    rows = table_in("new/rows.csv")
    for row in rows:
        row["us_per_round"] = float(row["us_per_round"]) * (factor if row["step"] == step else 1)
    # As a spreadsheet saves it.
    with Path("new/rows.csv").open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, sorted(rows[0]), quoting=csv.QUOTE_ALL)
        writer.writeheader()
        writer.writerows(rows)
    return "new"


def test_compare_gates_on_a_stored_run():
    compare = (NATIVE, "compare", SAMPLE)
    assert "0 faster, 2 the same, 0 slower" in run(*compare, changed_sample(1)).out
    assert "1 faster, 1 the same, 0 slower" in run(*compare, changed_sample(0.9)).out
    assert "1 the same, 1 slower" in run(*compare, changed_sample(1.1), expect=1).out
    assert "2 the same" in run(*compare, "new", "--threshold=15").out


@pytest.mark.parametrize("separator", [";", "\t"], ids=["semicolons", "tabs"])
def test_compare_reads_rows_with_decimal_commas(separator):
    shutil.copytree(SAMPLE, "new")
    text = (SAMPLE / "rows.csv").read_text()
    Path("new/rows.csv").write_text(text.replace(",", separator).replace(".", ","))
    assert run(NATIVE, "compare", SAMPLE, "new").out == run(NATIVE, "compare", SAMPLE, SAMPLE).out


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("env.json", '"mps": "yes"', '"mps": "no"', "unlike machines or groups: mps is 'yes'"),
        ("env.json", "bench/1", "bench/2", "needs a newer Lockstep"),
        ("rows.csv", ",129280,", ",600,", "ran on other inputs"),
        ("rows.csv", "\nfused,4,5,3,", "\nfused,4,5,3,x", "us_per_round must be a number"),
        ("rows.csv", "\nfused,4,5,3,", "\nfused,4,5,2,", "rep 3 of fused-b4-d5 was due"),
        ("rows.csv", ",4,5,", ",8,5,", "no step and shape in common"),
    ],
)
def test_compare_refuses_what_would_mislead(file, old, new, words):
    shutil.copytree(SAMPLE, "new")
    Path("new", file).write_text((SAMPLE / file).read_text().replace(old, new))
    assert words in run(NATIVE, "compare", SAMPLE, "new", expect=2).message


def test_compare_refuses_a_heading_without_rows():
    shutil.copytree(SAMPLE, "new")
    Path("new/rows.csv").write_text((SAMPLE / "rows.csv").read_text().splitlines()[0])
    assert "no line after its heading" in run(NATIVE, "compare", SAMPLE, "new", expect=2).message
