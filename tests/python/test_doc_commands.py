"""Every command that the manual shows is run, page by page and in its order, or is excused here.

One whose output the page shows runs as printed, and must print those lines. Others get less work.
"""

import os
import re
import shlex
import shutil
import socket
import sys
from pathlib import Path

import pytest
from manual import PAGES, block_with, commands_of
from support import BUILD, HERE, NATIVE, PYTHON, SOURCE, run

# By how they begin.
EXCUSED = {
    "launch/test": "it runs these tests",
    ".ci/run": "it runs these tests",
    "launch/install && pip install": "test_package.py installs the package",
    "lockstep selftest": "test_selftest.py runs it",
    "mpirun --host": "test_clusters.py runs these on its own two hosts",
    "lockstep exec -- vllm": "tests/engines/run runs it",
    "lockstep exec -- python -m sglang": "tests/engines/run runs it",
    "lockstep exec --bound 0.05 -- vllm": "tests/engines/run runs it",
    "build/bin/lossless_bench speed": "it takes long, and has no smaller size",
    "tests/bench/torch_bench.py": "it takes long, and has no smaller size",
    "tests/engines/run": "it installs the engines",
    "tests/bench/flashinfer_bench.py": "it needs FlashInfer",
}
NEED_A_GPU = ("--require cuda", "selector_engine cuda")
NEED_A_GPU_FOR_EACH_GROUP = "mpirun -np 8"
NEED_A_MODEL = ("lockstep.demo", "smol.safetensors")
EXIT_WITH_1 = (
    *("--inject", "-bug", "bug=", "lockstep.demo", "--temperature 0.7"),
    *("lockstep replay", "lockstep diff"),
)

# The first that matches is added at the end, where an option outranks an earlier one.
SMALL = "--vocab 600 --markov-rank 8"
BRIEF_BENCH = "--repetitions 3 --rounds 2 --allow-stale --allow-busy"
LESS_WORK = {
    r"--input|--drafter .*libmine.* --workload|lockstep exec|--shrink": "",
    r"--verifier": "--workload accept --bound 0.1",
    r"lockstep bench .*--drafter": f"--vocab 600 {BRIEF_BENCH}",
    r"lockstep bench": f"{SMALL} {BRIEF_BENCH}",
    r"--duration": f"{SMALL} --rounds 4 --duration 0.3",
    r"--drafter": "--vocab 600 --rounds 4",
    r"--inject|--profile": "--markov-rank 8 --vocab 600 --rounds 10",
    r"lockstep check|launch/run": f"{SMALL} --rounds 4",
    r"race_rounds": "--seeds 1 --rounds 20",
    r"soak.py": "--seconds 1",
}
# These lines of output, doctor's, are true of one machine.
OF_A_MACHINE = re.compile(r"^\.\.\.$|^(ok|missing|untried) |mend:")
# So are the program's folder, the setting, and what follows from that.
VARYING = re.compile(
    r"\S*/(?=lockstep )|\w+ backend, .*|\(\w+/\w+\)|\d+(?= bytes| rounds checked)"
    r"| +\d+ rounds +[\d.]+ s( +\d+ variants)?"
    # A sample's figures depend on how the processor and NumPy round and draw.
    r"|(?<=by about )[\d.]+|(?<=more than )[\d.]+|[\d.]+%|[\d,]+(?= tokens| draws)"
    r"|(?<=the bound is ).*"
    r"|between [\d.]+ and [\d.]+|-0\.\d{6,}|\d+(?= ULPs)"
)

NEED_PYTORCH = ("watch-an-engine.md", "probe.md", "python.md")
ALSO_ON_A_GPU = ("running.md", "gate-a-drafter.md", "c.md")
WITH_CLASSES = ("README.md", "lossless.md", "gate-a-drafter.md", "python.md")
# What a page tells its reader to save, or to run: the file's name, and some of its words.
PROGRAMS = {
    "c.md": {"mine.c": "LOCKSTEP_DESCRIBE"},
    "gate-a-drafter.md": {"mine.py": "class Greedy"},
    "lossless.md": {"mine.py": "class Mine", "script.py": "np.savez"},
    "python.md": {"test_mine.py": "class Greedy"},
    "reproduce-a-failure.md": {"script.py": "np.savez"},
}


def script(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f"#!/bin/sh\n{text}\n")
    Path(path).chmod(0o755)


def set_up_checkout():
    """The real launch/run, with a launch/build that has nothing left to do."""
    Path("build").symlink_to(BUILD)
    Path("build-examples").symlink_to(BUILD / "bin")
    for name in ("examples", "tests"):
        Path(name).symlink_to(SOURCE / name)
    script("launch/build", "echo build")
    shutil.copy(SOURCE / "launch/run", "launch")


def set_up_users_files(page):
    for library in ("libmine.so", "old/libmine.so", "new/libmine.so"):
        Path(library).parent.mkdir(exist_ok=True)
        shutil.copy(BUILD / "lib/libhost_drafter.so", library)
    Path("engine.py").write_text("import engines\nengines.under_torchrun()\n")
    shutil.copy(HERE.parent / "samples/tensors-1/lone.safetensors", "logits.safetensors")
    for name, words in PROGRAMS.get(page, {}).items():
        Path(name).write_text(block_with(page, words))
    if Path("script.py").exists():
        run(sys.executable, "script.py")


def environment(page, backend):
    program = PYTHON if page in WITH_CLASSES else (NATIVE,)
    with socket.create_server(("127.0.0.1", 0)) as free:  # Pages are tested side by side.
        meeting = ("--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}")
    commands = {
        "lockstep": program,
        "python": (sys.executable,),
        "python3": (sys.executable,),
        "pytest": (sys.executable, "-m", "pytest"),
        "torchrun": (sys.executable, "-m", "torch.distributed.run", *meeting),
    }
    for name, words in commands.items():
        script(f"bin/{name}", f'exec {shlex.join(map(str, words))} "$@"')
    return {
        "PATH": f"{Path('bin').absolute()}:{os.environ['PATH']}",
        "CPATH": str(SOURCE / "include"),
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",  # The same for Open MPI 5.
        "OMPI_MCA_plm": "isolated",
        "OMPI_MCA_oob_tcp_if_include": "lo",
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,vader",
        **({"CUDA_VISIBLE_DEVICES": ""} if backend == "host" else {}),
    }


def plain(line):
    return " ".join(VARYING.sub("", line).split())


def run_as_shown(command, env):
    text = re.sub(r"(lossless_bench \S+) \S+ \d+", r"\1 0.1 2", command.text)
    if not command.shown:
        text += " " + next((less for it, less in LESS_WORK.items() if re.search(it, text)), "")
    if text.startswith(NEED_A_GPU_FOR_EACH_GROUP):
        text += " --backend host"
    print("$", text)
    status = int(any(words in text for words in EXIT_WITH_1))
    if text.startswith("lockstep compare"):  # Its verdict is on times, which no test asserts.
        text += "; case $? in 0 | 1 | 3) ;; *) exit 2 ;; esac"
    printed = run("sh", "-c", text, expect=status, env=env).out
    lines = set(map(plain, printed.splitlines()))
    for line in command.shown:
        assert OF_A_MACHINE.search(line) or plain(line) in lines, f"{line}\nis not in\n{printed}"


def runnable_in(page, backend, with_model=False):
    return [
        command
        for command in commands_of(page)
        if not command.text.startswith(tuple(EXCUSED))
        and (backend == "cuda" or not any(words in command.text for words in NEED_A_GPU))
        and with_model == any(words in command.block for words in NEED_A_MODEL)
    ]


def run_page(page, backend, with_model=False):
    set_up_checkout()
    set_up_users_files(page)
    if backend == "cuda":
        shutil.copy(BUILD / "lib/libcuda_drafter.so", "libmine.so")
    env = environment(page, backend)
    for command in runnable_in(page, backend, with_model):
        run_as_shown(command, env)


@pytest.mark.parametrize(
    ("page", "backend"),
    [
        *(
            pytest.param(page, "host", marks=[pytest.mark.torch] * (page in NEED_PYTORCH))
            for page in sorted(PAGES)
            if runnable_in(page, "host")
        ),
        *(pytest.param(page, "cuda", marks=pytest.mark.gpu) for page in ALSO_ON_A_GPU),
    ],
)
def test_the_commands_of(page, backend):
    run_page(page, backend)


@pytest.mark.torch
@pytest.mark.model
@pytest.mark.parametrize("page", [page for page in PAGES if runnable_in(page, "host", True)])
def test_the_commands_with_a_real_model_of(page):
    import transformers

    from lockstep.demo import MODEL

    try:
        transformers.AutoConfig.from_pretrained(MODEL)
    except OSError as error:
        pytest.skip(f"{MODEL} can't be downloaded: {error}")
    run_page(page, "host", with_model=True)


def test_no_command_is_left_out_without_a_reason():
    texts = [command.text for page in PAGES for command in commands_of(page)]
    assert [it for it in EXCUSED if not any(text.startswith(it) for text in texts)] == []
    on_gpu_alone = {
        page for page in PAGES if runnable_in(page, "cuda") != runnable_in(page, "host")
    }
    assert on_gpu_alone == set(ALSO_ON_A_GPU)
