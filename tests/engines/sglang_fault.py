"""A plug-in for SGLang, which plants what TEST_CHANGES names in rank 1.

It also has SGLang verify sampled requests as on a GPU, where it broadcasts the outcome. On a CPU it
would verify them greedily.
"""

import os

import torch
from sglang.srt.plugins.hook_registry import HookRegistry, HookType


def is_planted(fault):
    return os.environ["TEST_CHANGES"] == fault and torch.distributed.get_rank() == 1


def norm_a_part(model, _arguments, _output):
    """No fault. As a model that scatters its stream, though no option of the server says so."""
    from sglang.srt.distributed import get_tp_group

    rows = torch.eye(2, len(model.norm.weight))
    get_tp_group().reduce_scatter_tensor(part := torch.empty_like(rows[:1]), rows)
    model.norm(part)


def plant(_, runner):
    if os.environ["TEST_CHANGES"] == "scatter":
        runner.model.model.register_forward_hook(norm_a_part)
    if is_planted("draft weight" if runner.is_draft_worker else "weight"):
        runner.model.model.layers[1].post_attention_layernorm.weight.data[7] *= 1 + 2**-7
    if is_planted("seed"):
        sampler = type(runner.sampler)
        forward = sampler.forward
        sampler.forward = lambda *given, **named: (torch.rand(1), forward(*given, **named))[1]


def is_greedy(*, is_all_greedy, **_):
    """Its Triton kernel for AMD's GPUs stands in for the rule that is CUDA's alone."""
    import triton_on_cpu  # noqa: F401
    from sglang.kernels.ops.speculative import target_only_sampling
    from sglang.srt.speculative import eagle_utils

    eagle_utils.tree_speculative_sampling_target_only = (
        target_only_sampling.tree_speculative_sampling_target_only_triton
    )
    return is_all_greedy


def mirror_coins(coins, **_):
    """The broadcast hides this from all that comes later."""
    return tuple(1 - one for one in coins) if is_planted("coins") else coins


def change_last_draft(drafts, *_, **__):
    if is_planted("draft token"):
        drafts[2][:, -1] ^= 1


def register():
    for target, hook, when in (
        ("model_executor.model_runner.ModelRunner.initialize", plant, HookType.AFTER),
        ("speculative.eagle_utils._verify_uses_greedy", is_greedy, HookType.REPLACE),
        ("speculative.eagle_utils._verify_coins", mirror_coins, HookType.AFTER),
        (
            "speculative.eagle_worker_v2.EagleDraftWorker.draft_forward",
            change_last_draft,
            HookType.AFTER,
        ),
    ):
        HookRegistry.register(f"sglang.srt.{target}", hook, when)
