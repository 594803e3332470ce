"""Real vLLM servers under `lockstep exec`. tests/engines/run installs vLLM and runs these."""

import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from servers import LOCKSTEP, PROMPT, Server, finding_while_it_serves, require_pass, result

NGRAM = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_max": 3}
EAGER = ("--enforce-eager", "--dtype=float32")
COMPILED = ("--dtype=bfloat16",)


class Vllm(Server):
    def complete(self, temperature=0, tokens=16, **settings):
        body = {
            "prompt": PROMPT,
            "temperature": temperature,
            "max_tokens": tokens,
            "ignore_eos": True,
            "return_token_ids": True,
            "logprobs": 0,
            "return_tokens_as_token_ids": True,
            **settings,
        }
        choice, *_ = json.load(self.open("/v1/completions", body))["choices"]
        return choice["token_ids"], choice["logprobs"]["token_logprobs"]


def serve(model, ranks, speculation, *options, changes="", tapped=True):
    command = [
        *(Path(sys.executable).with_name("vllm"), "serve", model),
        *(f"--tensor-parallel-size={ranks}", f"--speculative-config={json.dumps(speculation)}"),
        *("--max-model-len=256", "--max-num-seqs=4", "--kv-cache-memory-bytes=200000000"),
        *(("--worker-cls=vllm_worker.Worker",) if changes else ()),
        *options,
    ]
    return Vllm(command, changes, tapped)


def drafted_by(model):
    return {"method": "draft_model", "model": model, "num_speculative_tokens": 3}


def test_the_builds_own_bug_is_caught_at_the_accept_step():
    with serve("openai-community/gpt2", 2, drafted_by("distilbert/distilgpt2"), *EAGER) as server:
        server.complete(temperature=0)
        assert not result()["findings"]
        with contextlib.suppress(OSError):  # It may write garbage, or fail the request.
            server.complete(temperature=0.8, tokens=64)
        finding = finding_while_it_serves()
    assert (server.status, finding["check"]) == (1, "equal")
    assert finding["tensor"] == "rejection_sampler (accepted tokens)"
    assert finding["message"].endswith("its logits still agreed")


def test_with_that_mended_it_passes_idle_spells_and_all():
    with serve(
        "openai-community/gpt2", 2, drafted_by("distilbert/distilgpt2"), *EAGER, changes="mended"
    ) as server:
        server.complete(temperature=0.8, tokens=64)
        time.sleep(22)
        server.complete(temperature=0)
    require_pass(server, 2)


def test_with_one_rank_the_tokens_show_that_bug():
    with serve("openai-community/gpt2", 1, drafted_by("distilbert/distilgpt2"), *EAGER) as server:
        with contextlib.suppress(OSError):
            server.complete(temperature=0.8, tokens=100, n=4)
        finding = finding_while_it_serves()
    assert server.status == 1
    assert finding["check"] in ("support", "lossless")


def test_with_one_rank_and_that_mended_the_tokens_pass():
    drafter = drafted_by("distilbert/distilgpt2")
    roomy = ("--max-num-seqs=8", "--kv-cache-memory-bytes=400000000")
    with serve("openai-community/gpt2", 1, drafter, *EAGER, *roomy, changes="mended") as server:
        server.complete(temperature=1, tokens=32, repetition_penalty=1.5)
        for settings in 2 * ({}, {"top_p": 0.9}, {"top_k": 20, "top_p": 0.95}):
            server.complete(temperature=0.8, tokens=200, n=8, **settings)
        server.complete(temperature=0)
    require_pass(server, 1)
    print(result()["lossless"], result()["not_checked"])
    assert result()["lossless"]["bound"] <= 0.05
    assert "the tokens of 1 request with penalties" in result()["not_checked"]


def test_with_one_rank_too_few_tokens_are_no_pass(llama):
    with serve(llama, 1, NGRAM, "--skip-tokenizer-init", *EAGER, changes="mended") as server:
        for _ in range(3):
            server.complete(temperature=1, tokens=100, seed=7)
    assert server.status == 2
    assert result()["error"].startswith("100 sampled tokens give only a bound of")
    assert "the tokens of 2 requests with the seed of an earlier one" in result()["not_checked"]


def test_a_budget_of_0_and_streamed_input_that_gains_a_penalty_are_left_out():
    Path("follow.py").write_text("""from types import SimpleNamespace
from unittest import mock
from vllm import SamplingParams
from lockstep.engines import vllm_tokens
with mock.patch.object(vllm_tokens, "parallel_state"):
    watch = vllm_tokens.TokenWatch(mock.Mock(), is_v2=False)
for name, settings in [
    ("curt", {"thinking_token_budget": 0}),
    ("stream", {"seed": 1}),
    ("stream", {"seed": 1}),
    ("stream", {"presence_penalty": 1}),
]:
    new = SimpleNamespace(req_id=name, sampling_params=SamplingParams(**settings))
    watch.follow(SimpleNamespace(finished_req_ids=(), scheduled_new_reqs=[new]), 0)
""")
    paths = LOCKSTEP.parents[1] / "python"
    subprocess.run(
        ["env", "LOCKSTEP_TAPS=.", f"PYTHONPATH={paths}", sys.executable, "follow.py"], check=True
    )
    reasons = [json.loads(line)["text"] for line in Path("notes.jsonl").read_text().splitlines()]
    assert reasons == ["a bias, a ban or a minimum of tokens", "penalties"]


@pytest.mark.parametrize("mode", [EAGER, COMPILED], ids=["eager", "compiled"])
def test_four_healthy_ranks_pass(llama, mode):
    with serve(llama, 4, NGRAM, "--skip-tokenizer-init", *mode) as server:
        server.complete()
    require_pass(server, 4)


def test_compiled_code_gives_the_same_output_and_has_a_cache_of_its_own(llama):
    outputs = []
    for tapped in (False, True, False, True):
        with serve(
            llama, 2, drafted_by(llama), "--skip-tokenizer-init", *COMPILED, tapped=tapped
        ) as server:
            outputs.append(server.complete())
        if tapped:
            require_pass(server, 2)
            assert "post_attention_layernorm" in Path("run/taps/digests.jsonl").read_text()
    assert outputs == outputs[:1] * 4


@pytest.mark.parametrize(
    ("fault", "ranks", "mode", "step", "place"),
    [
        ("weight", 4, COMPILED, 0, "model.layers.1.post_attention_layernorm (output)"),
        ("bit", 4, EAGER, 5, "model.layers.1.mlp (output)"),
        ("seed", 2, EAGER, 0, "sampler (sampled tokens)"),
    ],
)
def test_a_fault_in_one_worker_is_named(llama, fault, ranks, mode, step, place):
    with serve(
        llama, ranks, NGRAM, "--skip-tokenizer-init", *mode, changes=f"mended {fault}"
    ) as server:
        server.complete(temperature=float(fault == "seed"), tokens=1 if fault == "seed" else 40)
        finding = finding_while_it_serves()
    assert (server.status, finding["check"], finding["round"], finding["tensor"]) == (
        1,
        "equal",
        step,
        place,
    )
    assert finding.get("rank") == (3 if ranks == 4 else None)


def test_a_server_that_loses_a_worker_leaves_the_last_places(llama):
    with serve(llama, 2, NGRAM, "--skip-tokenizer-init", *EAGER, changes="crash") as server:
        with contextlib.suppress(OSError):
            server.complete(tokens=40)
        server.process.wait(120)
    assert (server.status, result()["verdict"]) == (1, "error")
    assert "rank 1 had begun step 5" in result()["error"]


def test_the_stages_of_an_offline_pipeline_are_not_compared(llama):
    Path("offline.py").write_text(f"""import vllm
if __name__ == "__main__":
    llm = vllm.LLM({llama!r}, tensor_parallel_size=2, pipeline_parallel_size=2, max_num_seqs=4,
                   skip_tokenizer_init=True, max_model_len=256, kv_cache_memory_bytes=10**8)
    llm.generate([{{"prompt_token_ids": {PROMPT}}}], vllm.SamplingParams(detokenize=False))
""")
    done = subprocess.run(
        [LOCKSTEP, "exec", "--out=run", "--", sys.executable, "offline.py"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    assert {case["name"] for case in result()["cases"]} == {"ranks 0 and 1", "ranks 2 and 3"}
