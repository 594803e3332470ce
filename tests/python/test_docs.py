"""The manual's own examples work as they are printed."""

import re
import sys
from pathlib import Path

import pytest
from support import NATIVE, SOURCE, WITH_LIBRARY, compile_c, events_in, run


def first_block(page, language):
    text = (SOURCE / "docs" / page).read_text()
    return re.search(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)[1]


def test_the_drafter_in_c():
    library = compile_c(first_block("drafters.md", "c"), "-shared", "-fPIC", "-Wall", "-Werror")
    assert "PASS" in run(NATIVE, "check", "--drafter", library, "--workload=model").out


def test_the_recorder_in_python_and_cpp():
    run(sys.executable, "-c", first_block("events.md", "python"))
    Path("mine.cpp").write_text(first_block("events.md", "cpp"))
    run("c++", "-std=c++17", f"-I{SOURCE}/include", "mine.cpp", *WITH_LIBRARY)
    run("./a.out")
    marks = [one["mark"] for one in events_in("run", stage="draft", request_id="request-7")]
    assert marks == 2 * ["BEGIN", "INSTANT", "END"]


def test_the_timer():
    Path("profile.marker").write_text("baseline:b2\n")
    run(sys.executable, "-c", first_block("timing.md", "python"))
    assert Path("run/rank0.jsonl").read_text().count('"cell":"baseline:b2"') == 100


@pytest.mark.torch
def test_the_drafter_in_python():
    Path("test_mine.py").write_text(first_block("python.md", "python"))
    on_host = {"CUDA_VISIBLE_DEVICES": ""}
    assert "1 passed" in run(sys.executable, "-m", "pytest", "test_mine.py", env=on_host).out
