"""`exec` finds where the ranks of an unedited program part, and nothing in a healthy one."""

import importlib.util
import sys
from importlib import metadata
from pathlib import Path

import pytest
from support import HERE, NATIVE, finding, run
from tapped import logits_in, model, on_ranks, script, tap

pytestmark = pytest.mark.torch


def test_shards_replicas_and_a_ranks_own_model_are_no_findings():
    # Steps of one token make the softmax of every shard 1.
    outcome = tap(model(4, tp=2, reference=1, short=1, print=1))
    report = outcome.report
    cases = {case["name"]: case["rounds_checked"] for case in report.data["cases"]}
    assert cases == {"ranks 0 and 1": 6, "ranks 2 and 3": 6}
    assert "6 steps that the ranks did not take together" in report.data["not_checked"]
    assert "PASS: 12 steps checked in 2 groups" in outcome.out
    assert logits_in(outcome) == logits_in(run(*model(2, short=1, print=1)))


def test_a_wrong_weight_is_named_by_step_layer_and_rank():
    outcome = tap(model(4, fault="weight"), expect=1)
    found = finding(outcome.report, "equal")
    assert (found.round, found.rank, found.camps) == (3, 3, [[0, 1, 2], [3]])
    assert found.tensor == "layers.1.mlp_norm (output)"
    assert outcome.report.rounds_checked == 6
    assert (
        "FAIL  step 3: rank 3 differs from ranks 0 to 2\n"
        "      first at layers.1.mlp_norm (output, f32 [1, 3, 48]); its input still agreed\n"
    ) in outcome.out


FAULTS = {
    "embedding-from-the-start": ({"fault": "weight", "at": 0, "in": "embed"}, 0, "embed (output)"),
    "unseeded-generator": ({"fault": "seed"}, 0, "layers.0.drop (output)"),
    "one-bit": ({"fault": "bit", "at": 1, "in": "layers.0"}, 1, "layers.0 (output)"),
    "token": ({"fault": "token"}, 3, "Decoder (argument 0)"),
    "another-path": ({"fault": "detour"}, 3, "layers.1.mlp_norm (output)"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_two_ranks_are_enough_to_find(name):
    options, step, place = FAULTS[name]
    found = finding(tap(model(2, **options), expect=1).report, "equal")
    assert (found.round, found.tensor, found.rank) == (step, place, None)


def test_a_nan_in_a_shard_is_named_although_all_ranks_then_agree_on_it():
    report = tap(model(2, fault="nan", **{"in": "layers.0.attention.k"}), expect=1).report
    found = finding(report, "valid")
    assert (found.round, found.rank, found.tensor) == (3, 1, "layers.0.attention.k (output)")


def test_coarse_taps_find_a_norm_and_say_what_they_left_out():
    report = tap(model(2, fault="weight", at=0), "--taps=coarse", expect=1).report
    assert finding(report, "equal").message.endswith("[1, 3, 48]); its input still agreed")
    assert any("modules other than norms" in gap for gap in report.data["not_checked"])


@pytest.mark.parametrize("mode", ["function", "forward", "regions"])
def test_compiled_code_is_tapped_in_every_step(mode):
    if mode == "regions" and metadata.version("torch").startswith("2.4"):
        mode = "compiled"  # It compiles each layer on its own, with or without taps.
    report = tap(model(2, mode=mode, fault="weight"), expect=1).report
    found = finding(report, "equal")
    assert (found.round, found.tensor, report.rounds_checked) == (
        3,
        "layers.1.mlp_norm (output)",
        6,
    )


def test_ranks_that_issue_different_collectives_part_there():
    body = "dist.all_reduce(x); dist.broadcast(x, 0) if rank else dist.all_reduce(x)"
    found = finding(tap(on_ranks(body), "--timeout=1", expect=1).report, "equal")
    assert "rank 1 issued a collective at Model (broadcast call)" in found.message
    assert (found.round, found.tensor) == (0, "Model (all-reduce call)")


def test_a_loaders_workers_and_a_side_thread_are_not_taken_for_the_rank():
    then = """import threading
class Data(list):
    def __getitem__(self, at):
        return nn.Identity()(torch.ones(4) * rank)
aside = nn.Sequential(nn.ReLU(), nn.ReLU())
side = threading.Thread(target=lambda: [aside(torch.ones(2) * rank) for _ in range(500)])
batches = list(torch.utils.data.DataLoader(Data(range(40)), 2, num_workers=1))
side.start()
for batch in batches:
    model(torch.ones_like(batch))
side.join()"""
    assert tap(on_ranks("dist.all_reduce(x)", then)).report.rounds_checked == 20


def test_a_replicated_drafter_must_keep_getting_the_same_tokens():
    then = """model(torch.ones(2, 4))
drafter = nn.Embedding.from_pretrained(torch.eye(8))
for token in (1, 2, 3 + rank):
    drafter(torch.tensor([token]))"""
    found = finding(tap(on_ranks("dist.all_reduce(x)", then), expect=1).report, "equal")
    assert (found.round, found.tensor) == (3, "Embedding (argument 0)")


def test_weights_by_head_unfilled_caches_and_ignored_modules_are_no_findings():
    body = "x = self.slopes(x); self.cache(x); x = x if rank else self.bias(x); dist.all_reduce(x)"
    then = """def module_with(buffer, forward):
    module = type("Part", (nn.Module,), {"forward": forward})()
    module.register_buffer("own", buffer)
    return module
model.slopes = module_with(torch.ones(2) + rank, lambda self, x: x * self.own[:, None])
model.cache = module_with(torch.full((4, 4), torch.nan), lambda self, x: self.own)
model.bias = nn.Identity()
model(torch.ones(2, 4))"""
    report = tap(on_ranks(body, then), "--ignore=bi*,typo").report
    assert "the modules that --ignore bi* names" in report.data["not_checked"]
    assert "--ignore typo names no module" in report.data["notes"]


def test_a_model_that_was_compiled_is_saved_scripted_and_exported_without_us():
    source = """import pickle, torch
model = torch.nn.Sequential(torch.nn.LayerNorm(4))
torch.compile(model, backend="eager")(x := torch.ones(4))
assert torch.compile(model.forward, disable=True) == model.forward
torch.compile(torch.compile(model.forward, backend="eager"), backend="eager", fullgraph=True)(x)
assert b"lockstep" not in pickle.dumps((model, torch.distributed.all_reduce))
assert "lockstep" not in str(torch.jit.script(model).graph)
if torch.__version__ >= "2.5":
    assert "lockstep" not in str(torch.export.export(model, (x,)))
"""
    assert "it has one rank" in tap(script(source), expect=2).message


def test_several_lone_ranks_say_what_was_not_checked():
    source = "import os; os.fork(); import torch; torch.nn.LayerNorm(4)(torch.ones(1, 4))"
    data = tap(script(source), expect=2).report.data
    assert len(data["cases"]) == 2
    assert any("give --baseline" in gap for gap in data["not_checked"])


def has_tensor_parallel_transformers():
    found = all(map(importlib.util.find_spec, ("transformers", "accelerate")))
    return found and int(metadata.version("transformers").split(".")[0]) >= 5


def llama(ranks, *arguments):
    if not has_tensor_parallel_transformers():
        pytest.skip("it needs Transformers 5 and Accelerate")
    import transformers_model

    transformers_model.save("llama")
    launcher = (sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}")
    on_loopback = ("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1")
    return (*launcher, *on_loopback, HERE / "transformers_model.py", "llama", *arguments)


def require_the_planted_norm(report, ranks):
    found = finding(report, "equal")
    assert (found.round, found.tensor) == (4, "model.layers.1.post_attention_layernorm (output)")
    assert (found.rank, report.rounds_checked) == (ranks - 1 if ranks > 2 else None, 6)


def test_transformers_agrees_until_a_weight_is_wrong():
    require_the_planted_norm(tap(llama(2, "eager", "faulty"), expect=1).report, 2)


def test_transformers_gives_the_same_logits_from_inductor_with_taps():
    outcome = tap(command := llama(2, "compiled"))
    assert outcome.report.rounds_checked == 6
    assert logits_in(outcome) == logits_in(tap(command, "--no-checks"))


@pytest.mark.gpu
@pytest.mark.parametrize("ranks", [2, 4, 8])
@pytest.mark.parametrize("mode", ["eager", "compiled", "graph"])
def test_transformers_on_the_gpu(mode, ranks):
    report = tap(
        llama(ranks, mode, "faulty"), f"--ranks={ranks}", "--require=cuda", expect=1
    ).report
    require_the_planted_norm(report, ranks)


@pytest.mark.gpu
def test_a_graph_gives_the_same_logits_with_taps_and_keeps_its_tensors():
    options = {"device": "cuda", "dtype": "bfloat16", "print": 1}
    untapped = tap(model(2, mode="graph", **options), "--no-checks")
    assert logits_in(tap(model(2, mode="graph", **options))) == logits_in(untapped)
    faulty = model(2, mode="graph", fault="weight", **options)
    outcome = tap(faulty, "--keep=4:layers.1.mlp_norm", expect=1)
    assert finding(outcome.report, "equal").round == 4  # The warm-up is a step.
    assert "output[" in run(NATIVE, "diff", *sorted(Path("run/taps/kept0").iterdir()), expect=1).out
