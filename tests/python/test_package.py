"""Lockstep as its users install it, used away from the checkout."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from support import (
    BOTH_BACKENDS,
    BUILD,
    HERE,
    MPIRUN,
    SOURCE,
    has_gpu,
    run,
    run_selector_engine,
    with_another_mpi_first,
)

pytestmark = pytest.mark.package
QUICK = ("check", "--backend=host", "--workload=model", "--batch=2", "--vocab=600")
LICENCE = (SOURCE / "LICENSE").read_text()


def gate_the_examples(prefix, backend="host"):
    """The installed examples are a project that knows Lockstep by find_package alone."""
    shutil.copytree(prefix / "share/doc/lockstep/examples", "project")
    no_cuda = [] if backend == "cuda" else ["-DCMAKE_CUDA_COMPILER=NOTFOUND"]
    run("cmake", "-S", "project", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", *no_cuda)
    run("cmake", "--build", "build", "--parallel")
    listing = run("ctest", "--test-dir", "build").out
    assert re.search(rf"{backend}_drafter \.* +Passed", listing), listing
    with_mps = (
        (prefix / "bin/lockstep", "exec", "--out=run", "--no-checks", "--")
        if backend == "cuda"
        else ()
    )
    run_selector_engine(*with_mps, *MPIRUN, "build/selector_engine", backend)

    source = Path("project/host_drafter.c")
    source.write_text(source.read_text().replace("first_id + at", "at"))
    run("cmake", "--build", "build", "--clean-first", "--target", "host_drafter")
    assert (
        "rank 1 at fault" in run("ctest", "--test-dir", "build", "-V", "-R", "host", expect=8).out
    )


@BOTH_BACKENDS
def test_cmake_installs_a_tree_that_can_move(backend):
    run("cmake", "--install", BUILD, "--prefix", "first")
    prefix = Path("first").rename("moved").absolute()
    assert (prefix / "share/doc/lockstep/LICENSE").read_text() == LICENCE
    gate_the_examples(prefix, backend)


def test_the_debian_package_runs_its_check():
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", Path.cwd())
    (package,) = Path().glob("lockstep_*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends").out
    assert "openmpi-bin" in depends
    assert "libfmt" in depends
    assert "toml" not in depends
    run("dpkg-deb", "--extract", package, "root")
    assert "PASS" in run("root/usr/bin/lockstep", *QUICK, env=with_another_mpi_first()).out
    assert Path("root/usr/lib/cmake/lockstep/lockstep-config.cmake").exists()
    assert Path("root/usr/lib/liblockstep_selector.so.1").exists()
    assert Path("root/usr/share/doc/lockstep/copyright").read_text() == LICENCE


def test_pip_installs_from_a_git_url(tmp_path, monkeypatch):
    """Without a GPU this is also the test of a build without the CUDA toolkit."""
    pytest.importorskip("scikit_build_core")
    clone, site = tmp_path / "clone", Path("site").absolute()
    not_source = shutil.ignore_patterns(".*", "build*", "lockstep-runs", "shared")
    shutil.copytree(
        SOURCE, clone, ignore=lambda at, names: not_source(at, names) if Path(at) == SOURCE else ()
    )
    git = ("git", "-C", clone, "-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    for step in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run(*git, *step)
    settings = (
        f"cmake.define.LOCKSTEP_CUDA={has_gpu()}",
        "cmake.define.LOCKSTEP_WERROR=ON",
        "build-dir=build",
    )
    # Where ccache is in use, pip's clone then looks to it like the checkout.
    places = dict.fromkeys(("TMPDIR", "CCACHE_BASEDIR"), str(tmp_path))
    # Other tests run beside it.
    monkeypatch.setenv("CMAKE_BUILD_PARALLEL_LEVEL", str(max(2, len(os.sched_getaffinity(0)) // 4)))
    offline = ("--no-build-isolation", "--no-deps", "--no-index")
    pip = (sys.executable, "-m", "pip", "install", *offline, "--target", site)
    options = (f"--config-settings={one}" for one in settings)
    run(*pip, *options, f"git+{clone.as_uri()}", env=with_another_mpi_first() | places)
    shutil.rmtree(clone)

    others = [folder for folder in sys.path if not Path(folder, "lockstep").exists()]
    monkeypatch.setenv("PYTHONPATH", ":".join([str(site), *others]))
    package = site / "lockstep"
    assert (
        run(sys.executable, "-c", "import lockstep; print(lockstep.prefix_dir())").out
        == f"{package}\n"
    )
    assert (package / "py.typed").exists()
    (about,) = site.glob("lockstep-*.dist-info")
    assert "License-Expression: Apache-2.0" in (about / "METADATA").read_text()
    assert (about / "licenses/LICENSE").read_text() == LICENCE
    for program in (site / "bin/lockstep", package / "bin/lockstep"):
        assert (
            f"Open MPI v{os.environ.get('LOCKSTEP_TEST_MPI', '')}" in run(program, "--version").out
        )
        assert "PASS" in run(program, *QUICK, env=with_another_mpi_first()).out
    shutil.copy(package / "share/doc/lockstep/examples/numpy_drafter.py", "mine.py")
    assert "PASS" in run(site / "bin/lockstep", *QUICK, "--drafter=mine:TopK").out
    if "MPI_HOME" in os.environ:  # An example's engine needs the mpirun that it is built for.
        monkeypatch.setenv("PATH", f"{os.environ['MPI_HOME']}/bin", prepend=":")
    gate_the_examples(package)
    require_it_works_in_an_engines_environment(site)


def require_it_works_in_an_engines_environment(site):
    """One that has neither MPI nor the libraries that Lockstep was built with."""
    folder = site / "lockstep/lib"
    for line in run("ldd", folder / "liblockstep_main_without_mpi.so").out.splitlines():
        is_of_any_system = re.search(
            r"vdso|ld-linux|lib(c|m|dl|rt|pthread|z|gcc_s|stdc\+\+|crypto)\.so", line
        )
        assert is_of_any_system or str(folder) in line, line
    program = folder / "liblockstep_main.so"
    program.write_bytes(program.read_bytes().replace(b"libmpi.so", b"libmpx.so"))

    command = site / "bin/lockstep"
    assert "MPI       none" in run(command, "--version").out
    assert (
        "PASS"
        in run(command, "exec", "--", sys.executable, HERE / "engines.py", "unverified", "well").out
    )
    Path("torch.py").touch()  # The start-up hook finds that it is no PyTorch, and says so.
    assert (
        "the checking ended early"
        in run(command, "exec", "--", sys.executable, "-c", "import torch", expect=3).err
    )
    (about,) = site.glob("lockstep-*.dist-info")
    assert "[vllm.general_plugins]" in (about / "entry_points.txt").read_text()
