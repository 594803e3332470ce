"""The manual's programs work as they are printed, and its links lead somewhere."""

import re
import sys
from pathlib import Path

import pytest
from manual import PAGES, first_block
from support import NATIVE, SOURCE, WITH_LIBRARY, compile_c, events_in, run


def test_the_drafter_in_c():
    library = compile_c(first_block("drafters.md", "c"), "-shared", "-fPIC", "-Wall", "-Werror")
    assert "PASS" in run(NATIVE, "check", "--drafter", library, "--workload=model").out


@pytest.mark.torch
def test_the_drafter_in_python():
    Path("test_mine.py").write_text(first_block("python.md", "python"))
    on_host = {"CUDA_VISIBLE_DEVICES": ""}
    assert "1 passed" in run(sys.executable, "-m", "pytest", "test_mine.py", env=on_host).out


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


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere():
    for page in PAGES.values():
        for target in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text()):
            name, _, anchor = target.partition("#")
            file = page.parent / name if name else page
            assert file.exists(), f"{page.name} links to {target}"
            assert not anchor or anchor in anchors_of(file), f"{page.name} links to {target}"


def test_the_readme_lists_every_page():
    assert [name for name in PAGES if f"{name})" not in PAGES["README.md"].read_text()] == [
        "README.md"
    ]
