"""The manual's own examples work as they are printed."""

import re
import sys
from pathlib import Path

import pytest
from support import NATIVE, SOURCE, compile_c, run


def first_block(page, language):
    text = (SOURCE / "docs" / page).read_text()
    return re.search(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)[1]


def test_the_drafter_in_c():
    library = compile_c(first_block("drafters.md", "c"), "-shared", "-fPIC", "-Wall", "-Werror")
    assert "PASS" in run(NATIVE, "check", "--drafter", library, "--workload=model").out


@pytest.mark.torch
def test_the_drafter_in_python():
    Path("test_mine.py").write_text(first_block("python.md", "python"))
    on_host = {"CUDA_VISIBLE_DEVICES": ""}
    assert "1 passed" in run(sys.executable, "-m", "pytest", "test_mine.py", env=on_host).out
