"""vLLM's second model runner under `lockstep exec`. It needs one GPU, and vLLM in this Python."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from servers import LOCKSTEP, result

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.device_count(), reason="needs a GPU")

SIZES = {"cudagraph_capture_sizes": [4, 16, 40]}  # Most batches are padded.
# Inductor would time its kernels, and so pick another order of adding in each run.
UNTIMED = {"inductor_compile_config": {"deterministic": True}}
MODES = {
    "eager": {"enforce_eager": True},
    "graphs": {"compilation_config": {"mode": 0, "cudagraph_mode": "FULL_DECODE_ONLY", **SIZES}},
    "compiled": {
        "compilation_config": {"cudagraph_mode": "FULL_AND_PIECEWISE", **SIZES, **UNTIMED}
    },
}
GREEDY = [{"temperature": 0, "max_tokens": tokens} for tokens in (24, 32, 40)]
SAMPLED = [
    {"temperature": 0.8, "max_tokens": 350 + 3 * at, **filters}
    for at, filters in enumerate(8 * ({}, {"top_p": 0.9}, {"top_k": 20, "top_p": 0.95}))
]
WAYS_TO_DRAFT = pytest.mark.parametrize(
    "way",
    [{"draft_temperature_scale": 0.5}, {"draft_sample_method": "greedy"}],
    ids=["q", "argmax"],
)


@pytest.fixture
def model(request):
    return request.getfixturevalue(request.param)


def drafted_by(model, **more):
    """By default it drafts from its whole softmax, so the target's filters reject some."""
    return {
        "method": "draft_model",
        "model": model,
        "num_speculative_tokens": 3,
        "draft_sample_method": "probabilistic",
        **more,
    }


def generate(model, ranks, mode, requests, *, drafter=None, bad_step="", taps="auto"):
    """The exit code, and the tokens. What it prints is in the file `log`."""
    options = {
        "model": model,
        "speculative_config": drafter,
        "tensor_parallel_size": ranks,
        "distributed_executor_backend": "mp",
        "worker_cls": "vllm_gpu_worker.Worker",
        "attention_backend": "TRITON_ATTN",
        "skip_tokenizer_init": True,
        "dtype": "bfloat16",
        "max_model_len": 512,
        "max_num_seqs": 8,
        "max_num_batched_tokens": 512,
        "gpu_memory_utilization": 0.05,
        "kv_cache_memory_bytes": 10**8,
        "kernel_config": {"enable_jit_warmup": False},  # It builds kernels that these never run.
        **MODES[mode],
    }
    variables = {"TEST_BAD_STEP": str(bad_step)}
    if drafter is None:  # All requests then begin in step 0.
        variables["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
    if torch.cuda.device_count() < ranks:  # Only NCCL can be made to share a GPU.
        options["disable_custom_all_reduce"] = True
        variables |= {"VLLM_ALLREDUCE_USE_SYMM_MEM": "0", "VLLM_ALLREDUCE_USE_FLASHINFER": "0"}
    command = [
        *(LOCKSTEP, "exec", "--out=run", f"--ranks={ranks}", "--timeout=150"),
        *(["--no-checks"] if taps is None else [f"--taps={taps}"]),
        *("--", sys.executable, Path(__file__).with_name("vllm_offline.py")),
        *(json.dumps(options), json.dumps(requests), "tokens.json"),
    ]
    Path("tokens.json").write_text("null")
    with Path("log").open("a") as log:
        done = subprocess.run(command, stdout=log, stderr=log, env=os.environ | variables)
    print(Path("log").read_text()[-8000:])
    return done.returncode, json.loads(Path("tokens.json").read_text())


@pytest.mark.parametrize(
    ("model", "mode"),
    [("qwen", "eager"), ("llama", "graphs"), ("qwen", "compiled")],
    indirect=["model"],
)
def test_healthy_ranks_pass_and_so_do_their_tokens(model, mode):
    status, _ = generate(model, 2, mode, GREEDY + SAMPLED, drafter=drafted_by(model))
    assert (status, result()["verdict"], result()["ranks"]) == (0, "pass", 2), result()
    assert result()["rounds_checked"] >= 100
    assert result()["lossless"]["bound"] > 0
    digests = Path("run/taps/digests.jsonl").read_text()
    for place in ("post_attention_layernorm", "all-reduce", "accepted tokens", "draft tokens"):
        assert place in digests


@WAYS_TO_DRAFT
def test_one_rank_with_a_poor_drafter_passes(qwen, other_qwen, way):
    status, _ = generate(qwen, 1, "eager", 2 * SAMPLED, drafter=drafted_by(other_qwen, **way))
    assert (status, result()["findings"]) == (0, [])
    assert 0 < result()["lossless"]["bound"] <= 0.05


@WAYS_TO_DRAFT
def test_a_wrong_accept_rule_is_named_by_the_drafts_q(qwen, other_qwen, way, monkeypatch):
    monkeypatch.setenv("TEST_ACCEPTS_ALL", "1")
    unfiltered = SAMPLED[::3]
    status, _ = generate(qwen, 1, "eager", unfiltered, drafter=drafted_by(other_qwen, **way))
    assert (status, result()["lossless"].get("cause")) == (1, "every draft was accepted")


@pytest.mark.parametrize(
    ("model", "mode", "ranks", "step"),
    [("qwen", "graphs", 4, 5), ("llama", "compiled", 2, 5)],
    indirect=["model"],
)
def test_a_wrong_weight_is_named(model, mode, ranks, step):
    """Step 5 replays a graph of four rows for three. Of two ranks, neither can be blamed."""
    status, _ = generate(model, ranks, mode, GREEDY, bad_step=step)
    finding = result()["findings"][0]
    assert (status, finding["check"], finding["round"]) == (1, "equal", step)
    assert finding["tensor"] == "model.layers.1.post_attention_layernorm (output)"
    assert "bf16 [3, 256]" in finding["message"]
    assert finding.get("rank") == (3 if ranks == 4 else None)


def test_compiled_code_gives_the_same_tokens_as_without_taps(qwen):
    requests = GREEDY + [{**each, "seed": at} for at, each in enumerate(SAMPLED[:3])]
    untapped = generate(qwen, 2, "compiled", requests, taps=None)
    assert generate(qwen, 2, "compiled", requests) == untapped
    assert result()["verdict"] == "pass"
