"""`exec` tells tensor parallelism from the other ways to deal a model out among ranks."""

import pytest
from support import finding
from tapped import on_ranks, tap

pytestmark = pytest.mark.torch


def test_data_parallel_ranks_are_not_compared_unless_the_user_says_so():
    replicas = on_ranks(then="model(torch.full((2, 4), rank))")
    assert "may be data-parallel" in tap(replicas, expect=2).message
    assert finding(tap(replicas, "--ranks=2", expect=1).report, "equal").round == 0


def test_ranks_that_only_gather_what_they_made_of_their_own_inputs_get_no_verdict():
    body = "dist.all_gather_into_tensor(torch.empty(4, 4), x)"
    gatherers = on_ranks(body, "for at in (rank, 0, 1): model(torch.ones(2, 4) * at)")
    assert "they may be data-parallel" in tap(gatherers, expect=2).message


def test_ranks_that_sum_must_agree_from_their_first_inputs_on():
    summers = on_ranks("dist.all_reduce(x.float())", "model(torch.full((2, 4), rank))")
    assert finding(tap(summers, expect=1).report, "equal").tensor == "Model (argument 0)"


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


def test_a_group_that_is_not_the_innermost_is_known_by_having_most_collectives():
    body = """dist.all_gather_into_tensor(torch.empty(8, 4), x)
        for _ in range(2):
            dist.all_reduce(x, group=within)"""
    then = """dist.new_subgroups(2)
within, _ = dist.new_subgroups_by_enumeration([[0, 2], [1, 3]])
for step in range(2):
    model(torch.ones(2, 4) + rank % 2)"""
    report = tap(on_ranks(body, then, ranks=4)).report
    cases = {case["name"]: case["rounds_checked"] for case in report.data["cases"]}
    assert cases == {"ranks 0 and 2": 2, "ranks 1 and 3": 2}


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


def test_under_sequence_parallelism_a_norms_weight_must_agree():
    body = """dist.reduce_scatter_tensor(rows := torch.empty(1, 4), x)
        dist.all_gather_into_tensor(x, self.norm(rows))
        x = self.norm_of_shard(self.shard(x))"""
    then = """model.norm, model.norm_of_shard = nn.LayerNorm(4), nn.LayerNorm(4)
model.shard = nn.Linear(4, 4)
model.shard.weight.data += rank
model.norm_of_shard.weight.data += rank
with torch.no_grad():
    for step in range(3):
        model.norm.weight.data += rank * (step == 2)
        model(torch.arange(8.0).view(2, 4) ** 2)"""
    found = finding(tap(on_ranks(body, then), expect=1).report, "equal")
    assert (found.round, found.tensor) == (2, "norm (weight)")
