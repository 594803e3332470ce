"""`exec` tells tensor parallelism from the other ways to deal a model out among ranks."""

from importlib import metadata

import pytest
from support import finding
from tapped import on_ranks, tap

pytestmark = pytest.mark.torch


def test_data_parallel_ranks_are_not_compared_unless_the_user_says_so():
    replicas = on_ranks(then="model(torch.full((2, 4), rank))")
    assert "may be data-parallel" in tap(replicas, expect=2).message
    assert finding(tap(replicas, "--ranks=2", expect=1).report, "equal").round == 0


def test_ranks_that_only_gather_what_they_made_of_their_own_inputs_get_no_verdict():
    body = "dist.all_gather_into_tensor(torch.empty(4, 4), x); dist.all_reduce(x.mean(0, True))"
    gatherers = on_ranks(body, "for at in (1, rank, 2): model(torch.ones(2, 4) * at)")
    assert "they may be data-parallel" in tap(gatherers, expect=2).message


def test_ranks_that_sum_must_agree_from_their_first_inputs_on():
    summers = on_ranks("dist.all_reduce(x := x.float())", "model(torch.full((2, 4), rank))")
    assert finding(tap(summers, expect=1).report, "equal").tensor == "Model (argument 0)"


WITH_A_WRONG_EMBEDDING = """torch.set_grad_enabled(False)
torch.manual_seed(0)
model.embed, model.norm, model.row = nn.Embedding(8, 4), nn.LayerNorm(4), nn.Linear(4, 4)
model.embed.weight[:, 0] += rank
model(torch.arange(3))"""


def test_an_all_reduce_that_is_awaited_later_still_shows_the_residual_stream():
    body = """x = self.embed(x)
        work = dist.all_reduce(y := self.row(self.norm(x)), async_op=True)
        work.wait()
        x = self.norm(x + y)"""
    report = tap(on_ranks(body, WITH_A_WRONG_EMBEDDING), expect=1).report
    assert finding(report, "equal").tensor == "embed (output)"


def test_a_tensor_is_not_tapped_while_a_collective_may_write_it():
    """Here it differs for certain, where in truth it would only now and then."""
    body = """dist.all_reduce(x.clone())
        future = dist.all_reduce(x := x.clone(), async_op=True).get_future()
        future.wait()
        x[0] += rank"""
    gaps = tap(on_ranks(body)).report.data["not_checked"]
    assert "tensors that a collective may still be writing" in gaps
    assert "the results of collectives that their step does not await" in gaps


def test_the_layers_that_are_taken_for_shards_are_named():
    then = """model.rows = nn.Sequential(nn.Linear(4, 4))
nn.init.constant_(model.rows[0].weight, rank)
with torch.no_grad():
    model(torch.ones(2, 4))"""
    out = tap(on_ranks("dist.all_reduce(x := self.rows(x).repeat(2, 1))", then), "--ranks=2").out
    assert "the outputs of rows.*, which differed on all ranks from the start" in out


def test_a_data_parallel_collective_that_comes_first_is_not_taken_for_the_group():
    body = """dist.all_gather_into_tensor(torch.empty(4, 4), x, group=across)
        dist.all_reduce(x, group=within)
        x = self.norm(x)"""
    then = """within, _ = dist.new_subgroups(2)
across, _ = dist.new_subgroups_by_enumeration([[0, 2], [1, 3]])
model.norm = nn.LayerNorm(4)
model.norm.weight.data += rank == 3
with torch.no_grad():
    model(torch.arange(8.0).view(2, 4) ** (1 + rank // 2))"""
    report = tap(on_ranks(body, then, ranks=4), expect=1).report
    verdicts = {case["name"]: case["verdict"] for case in report.data["cases"]}
    assert verdicts == {"ranks 0 and 1": "pass", "ranks 2 and 3": "fail"}
    assert finding(report, "equal").tensor == "norm (output)"


def test_the_group_is_the_one_with_most_collectives():
    body = """dist.all_reduce(x.clone(), group=across)
        for _ in range(2):
            dist.all_reduce(x, group=within)"""
    then = """across, _ = dist.new_subgroups(2)
within, _ = dist.new_subgroups_by_enumeration([[0, 2], [1, 3]])
for step in range(2):
    model(torch.ones(2, 4) + rank % 2)"""
    report = tap(on_ranks(body, then, ranks=4)).report
    cases = {case["name"]: case["rounds_checked"] for case in report.data["cases"]}
    assert cases == {"ranks 0 and 2": 2, "ranks 1 and 3": 2}


def test_a_hang_before_the_group_is_known_is_found():
    body = "rank == 3 and time.sleep(600); dist.all_reduce(x, group=within)"
    then = "import time; within, _ = dist.new_subgroups(2); model(torch.ones(2, 4))"
    found = finding(tap(on_ranks(body, then, ranks=4), "--timeout=1", expect=1).report, "deadline")
    assert "rank 2 was in step 0, waiting in Model (all-reduce call)" in found.message


def test_a_ranks_own_experts_are_no_finding_whatever_their_name():
    body = """self.router(x)
        x = self.inner.held[rank](x) + self.routed[rank](x)
        dist.all_reduce(x)"""
    then = """torch.manual_seed(0)
model.router = nn.Linear(4, 2)
model.routed = nn.ModuleList(nn.Linear(4, 4) for _ in range(2))
model.inner = nn.Module()
model.inner.held = nn.ModuleList(nn.Linear(4, 4) if at == rank else None for at in range(2))
with torch.no_grad():
    model(torch.ones(2, 4))"""
    report = tap(on_ranks(body, then)).report
    assert any("the insides of experts" in gap for gap in report.data["not_checked"])


def test_under_sequence_parallelism_a_norms_weights_must_agree():
    body = """x = self.norm(x[rank:][:1])
        dist.all_gather_into_tensor(whole := torch.empty(2, 4), x)
        dist.reduce_scatter_tensor(x, self.mixer(whole))"""
    then = """model.norm = nn.LayerNorm(4)
model.mixer = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4))
model.mixer[0].weight.data += rank
model.mixer[1].weight.data += rank
with torch.no_grad():
    for step in range(3):
        model.norm.bias.data += rank * (step == 2)
        model(torch.arange(8.0).view(2, 4) ** 2)"""
    found = finding(tap(on_ranks(body, then), expect=1).report, "equal")
    assert (found.round, found.tensor) == (2, "norm (bias)")


def test_a_norm_that_fsdp_has_cut_must_still_agree_within_the_tensor_parallel_group():
    if metadata.version("torch").startswith("2.4"):
        pytest.skip("its FSDP needs a GPU")
    then = """from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import parallel
mesh = dist.device_mesh.init_device_mesh("cpu", (1, 2), mesh_dim_names=("dp", "tp"))
torch.manual_seed(0)
model = nn.Sequential(nn.LayerNorm(4), nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 4)))
model[0].weight.data += rank
plan = {"0": parallel.ColwiseParallel(), "1": parallel.RowwiseParallel()}
parallel.parallelize_module(model[1], mesh["tp"], plan)
fully_shard(model, mesh=mesh["dp"])
with torch.no_grad():
    model(torch.arange(8.0).view(2, 4) ** 2)"""
    assert finding(tap(on_ranks(then=then), expect=1).report, "equal").tensor == "0 (output)"


SEQUENCE_PARALLEL = """from torch.distributed._tensor import Shard
from torch.distributed.tensor import parallel
torch.manual_seed(0)
model = nn.Sequential(nn.LayerNorm(4), nn.Linear(4, 8), nn.Linear(8, 4))
plan = {
    "0": parallel.SequenceParallel(),
    "1": parallel.ColwiseParallel(input_layouts=Shard(1)),
    "2": parallel.RowwiseParallel(output_layouts=Shard(1)),
}
parallel.parallelize_module(model, dist.device_mesh.init_device_mesh("cpu", (2,)), plan)
"""


def test_the_weights_of_a_sequence_parallel_norm_must_agree_in_compiled_code():
    then = """compiled = torch.compile(model, backend="eager")
with torch.no_grad():
    for step in range(2):
        model[0].weight.to_local().add_(rank * step)
        compiled(torch.randn(1, 4, 4)[:, rank::2].contiguous())"""
    found = finding(tap(on_ranks(then=SEQUENCE_PARALLEL + then), expect=1).report, "equal")
    assert (found.round, found.tensor) == (1, "0 (weight)")


def test_so_must_those_of_a_model_that_runs_within_the_step_of_another():
    then = """compiled = torch.compile(model, backend="eager")
class Outer(nn.Module):
    def forward(self, x):
        return compiled(x[:, rank::2].contiguous()).new_zeros(1)
outer = Outer()
with torch.no_grad():
    for step in range(2):
        model[0].weight.to_local().add_(rank * step)
        outer(torch.randn(1, 4, 4))"""
    found = finding(tap(on_ranks(then=SEQUENCE_PARALLEL + then), expect=1).report, "equal")
    assert (found.round, found.tensor) == (1, "0 (weight)")
