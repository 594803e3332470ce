"""What CUPTI shows: the check `quiet`, and the kernel trace."""

import json
import re
from pathlib import Path

import pytest
from support import BUILD, NATIVE, compile_c, events_in, finding, run

CHECK = (NATIVE, "check", "--out=run", "--workload=model", "--batch=2", "--vocab=600")
UNRULY = (*CHECK, "--drafter", BUILD / "lib/libunruly_drafter.so", "--drafter-option")


def why_skipped(report):
    return {one["check"]: one["reason"] for one in report.data["checks_skipped"]}["quiet"]


def test_the_host_skips_it_and_can_not_plant_its_faults():
    report = run(*CHECK, "--backend=host", "--trace-kernels").report
    assert why_skipped(report) == "the host backend makes no CUDA calls"
    assert any("no kernels are traced" in note for note in report.data["notes"])
    refusal = run(*CHECK, "--backend=host", "--inject=hidden-sync", expect=2).message
    assert "hidden-sync needs a GPU" in refusal


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("way", "words"),
    [
        ("allocates", "cudaMalloc in round 5 allocates"),
        ("loads", "cudaLibraryLoadData in round 5 loads a module"),
        ("loads-lazily", "in round 5 loads a module"),
        ("copies", "cudaMemcpy in round 5 is a blocking copy"),
        ("copies-to-pageable", "cuMemcpyDtoHAsync in round 5 is a blocking copy"),
    ],
)
def test_a_loud_call_is_named_with_its_round(way, words):
    found = finding(run(*UNRULY, f"way={way}", "--mode=eager", expect=1).report, "quiet")
    assert words in found.message
    assert (found.rank, found.round) == (1, 5)


@pytest.mark.gpu
def test_a_kernel_that_escapes_the_capture_fails_and_a_joined_stream_passes():
    found = finding(run(*UNRULY, "way=escapes", "--mode=graph", expect=1).report, "quiet")
    assert "under capture runs eagerly on another stream" in found.message
    assert found.rank == 1
    assert run(*UNRULY, "way=behaves", "--require=quiet", "--profile").report.passed


@pytest.mark.gpu
def test_without_cupti_the_run_says_so_and_goes_on():
    missing = run(*CHECK, "--trace-kernels", env={"LOCKSTEP_CUPTI": "libnone.so"})
    assert "install CUPTI" in why_skipped(missing.report)
    assert "no kernels are traced" in missing.out

    subscriber = """
    #include <dlfcn.h>
    #include <lockstep/drafter.h>
    static void hear(void) {}
    static lockstep_error nothing(lockstep_context* c, lockstep_shape s) { return NULL; }
    static lockstep_error prepare(lockstep_context* c, lockstep_shape s) {
      c->watch(c, &(lockstep_tensor){"flag", LOCKSTEP_ZERO, LOCKSTEP_I32}); return NULL; }
    LOCKSTEP_DESCRIBE(it) {
      void *handle, *cupti = dlopen(it->option(it, "cupti"), RTLD_NOW);
      if (cupti == NULL) return dlerror();
      int (*subscribe)(void**, void (*)(void), void*) = dlsym(cupti, "cuptiSubscribe");
      *it->drafter = (lockstep_drafter){
          .backends = LOCKSTEP_CUDA, .prepare = prepare, .enqueue = nothing};
      return subscribe(&handle, hear, NULL) == 0 ? NULL : "no CUPTI"; }"""
    cache = (BUILD / "CMakeCache.txt").read_text()
    cupti = re.search("LOCKSTEP_CUPTI_LIBRARY:FILEPATH=(.*)", cache)[1]
    drafter = ("--drafter", compile_c(subscriber, "-shared", "-fPIC"))
    taken = run(*CHECK, *drafter, f"--drafter-option=cupti={cupti}")
    assert "has taken it" in why_skipped(taken.report)


@pytest.mark.gpu
@pytest.mark.parametrize(("mps", "words"), [("on", "at the same time"), ("off", "took turns")])
def test_the_trace_has_every_kernel_and_shows_how_the_ranks_shared_the_gpu(mps, words):
    run(*CHECK, "--trace-kernels", f"--mps={mps}", "--rounds=40", "--drain-every=10")
    for rank in (0, 1):
        kernels = [one["metadata"] for one in events_in("run", rank=rank, mark="SPAN", stage="gpu")]
        rounds = [one["round"] for one in kernels if one["role"] == "record"]
        assert sorted(rounds) == sorted(2 * list(range(40)))
        assert {one["role"] for one in kernels} == {"feed", "draft", "record"}
    assert not json.loads(Path("run/result.json").read_bytes())["notes"] or mps == "off"
    assert words in run(NATIVE, "report", "run").out
