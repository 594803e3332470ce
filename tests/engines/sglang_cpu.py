"""Real SGLang servers under `lockstep exec`, on its PyTorch paths. See tests/engines/run."""

import json
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from servers import PROMPT, Server, finding_while_it_serves, require_pass, result
from transformers import AutoModelForCausalLM


class Sglang(Server):
    def __init__(self, model, changes="", options=()):
        command = [
            *(sys.executable, "-m", "sglang.launch_server", f"--model-path={model}", "--tp=2"),
            *("--device=cpu", "--attention-backend=torch_native", "--sampling-backend=pytorch"),
            *("--skip-tokenizer-init", "--max-total-tokens=1024", "--context-length=256"),
            *("--disable-overlap-schedule", "--dtype=float32", *options),
        ]
        super().__init__(command, changes)

    def complete(self, temperature, prompt=PROMPT):
        settings = {"temperature": temperature, "max_new_tokens": 16, "ignore_eos": True}
        return json.load(self.open("/generate", {"input_ids": prompt, "sampling_params": settings}))


def test_a_healthy_server_passes(llama):
    with Sglang(llama) as server:
        server.complete(temperature=0)
        server.complete(temperature=1)
    require_pass(server, 2)


@pytest.mark.parametrize(
    ("fault", "place"),
    [
        ("weight", "model.layers.1.post_attention_layernorm (output)"),
        ("seed", "sampler (sampled tokens before any sync)"),
    ],
)
def test_a_fault_in_one_scheduler_is_named(llama, fault, place):
    with Sglang(llama, fault) as server:
        server.complete(temperature=1)
        finding = finding_while_it_serves()
    assert (server.status, finding["check"], finding["tensor"]) == (1, "equal", place)


def test_a_server_of_embeddings_has_steps(llama):
    with Sglang(llama, options=("--is-embedding",)) as server:
        for length in range(4, 8):
            assert json.load(server.open("/encode", {"input_ids": PROMPT[:length]}))["embedding"]
    require_pass(server, 2)
    assert "model.norm (output)" in stored_places()


@pytest.fixture(scope="session")
def eagle(llama, tmp_path_factory):
    """The target's own layers, behind a random projection."""
    folder = tmp_path_factory.mktemp("eagle")
    config = json.loads(Path(llama, "config.json").read_text())
    config["architectures"] = ["LlamaForCausalLMEagle"]
    (folder / "config.json").write_text(json.dumps(config))
    weights = load_file(Path(llama, "model.safetensors"))
    weights = {name.removeprefix("model."): one for name, one in weights.items()}
    del weights["norm.weight"], weights["layers.0.input_layernorm.weight"]
    torch.manual_seed(0)
    projection = torch.nn.Linear(2 * config["hidden_size"], config["hidden_size"])
    save_file(weights | projection.state_dict(prefix="fc."), folder / "model.safetensors")
    return folder


@pytest.fixture
def speculating(llama, eagle, monkeypatch):
    monkeypatch.setenv("TORCH_COMPILE_DISABLE", "1")  # Or it compiles the pick of its drafts.
    drafters = {
        "STANDALONE": (f"--speculative-draft-model-path={llama}",),
        "EAGLE": (
            f"--speculative-draft-model-path={eagle}",
            "--speculative-use-rejection-sampling",
        ),
    }
    chain = (
        *("--speculative-num-steps=3", "--speculative-eagle-topk=1"),
        *("--speculative-num-draft-tokens=4", "--random-seed=0"),
        # No other backend of the CPU speculates. sgl_kernel.py has this one's kernels.
        *("--prefill-attention-backend=intel_amx", "--decode-attention-backend=intel_amx"),
        *("--disable-decode-cuda-graph", "--disable-prefill-cuda-graph"),
    )
    return lambda algorithm, fault="": Sglang(
        llama, fault, (f"--speculative-algorithm={algorithm}", *drafters[algorithm], *chain)
    )


def greedy_tokens(model, prompt):
    model, tokens = AutoModelForCausalLM.from_pretrained(model), list(prompt)
    for _ in range(16):
        tokens.append(model(torch.tensor([tokens])).logits[0, -1].argmax().item())
    return tokens[len(prompt) :]


def stored_places():
    digests = Path("run/taps/digests.jsonl")
    return {json.loads(line).get("place") for line in digests.read_text().splitlines()}


@pytest.mark.parametrize("algorithm", ["STANDALONE", "EAGLE"])
def test_a_healthy_server_that_speculates_passes(llama, speculating, algorithm):
    prompts = [PROMPT, PROMPT[1:6]]
    with speculating(algorithm) as server:
        greedy = server.complete(0, prompts)
        sampled = server.complete(1, prompts)
    require_pass(server, 2)
    assert [one["output_ids"] for one in greedy] == [greedy_tokens(llama, one) for one in prompts]
    accepted = [one["meta_info"]["spec_num_correct_drafts"] for one in greedy + sampled]
    print(result()["rounds_checked"], "steps, with accepted drafts of", accepted)
    assert any(accepted)
    assert stored_places() >= {
        "model (token ids in the draft model)",
        "model.layers.1.post_attention_layernorm (output in the draft model)",
        "logits_processor (all-gather in the draft model)",
        "drafter (sequence lengths)",
        "drafter (draft tokens)",
        "verify (logits)",
        "verify (decision before any broadcast)",
        "verify (accepted tokens)",
        "verify (accepted counts)",
    }


@pytest.mark.parametrize(
    ("algorithm", "fault", "step", "place"),
    [
        (
            "STANDALONE",
            "draft weight",
            0,
            "model.layers.1.post_attention_layernorm (output in the draft model)",
        ),
        ("EAGLE", "draft token", 1, "drafter (draft tokens)"),
    ],
)
def test_a_fault_in_one_drafter_is_named(speculating, algorithm, fault, step, place):
    with speculating(algorithm, fault) as server:
        server.complete(temperature=1)
        finding = finding_while_it_serves()
    assert (server.status, finding["check"], finding["tensor"]) == (1, "equal", place)
    assert finding["round"] == step


def test_a_reduce_scatter_turns_the_rule_of_the_stream_off(speculating):
    with speculating("STANDALONE", "scatter") as server:
        server.complete(temperature=1)
    require_pass(server, 2)
    assert "the residual stream" in str(result()["not_checked"])
    assert {"drafter (draft tokens)", "verify (logits)"} <= stored_places()


def test_an_accept_step_that_differs_is_named_though_a_broadcast_hides_it(speculating):
    with speculating("STANDALONE", "coins") as server:
        server.complete(temperature=0)
        assert not result()["findings"]
        rounds = server.complete(temperature=1)["meta_info"]["spec_verify_ct"]
        finding = finding_while_it_serves()
    assert (server.status, finding["check"]) == (1, "equal")
    assert finding["tensor"] == "verify (decision before any broadcast)"
    assert finding["message"].endswith("its logits still agreed")
    assert finding["round"] == result()["rounds_checked"] - rounds  # The first with any coins.
