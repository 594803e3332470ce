"""SGLang, through its registry of hooks. A step is one batch of a scheduler's model worker."""

import functools
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from sglang.srt.plugins import hook_registry

from lockstep._tensors import Tensor
from lockstep.engines import hooks, pytorch
from lockstep.engines.hooks import around
from lockstep.taps import Foreign, collectives, compiled, layers, modules, notes
from lockstep.taps.layers import Layer
from lockstep.taps.recorder import ALL_ROWS
from lockstep.taps.tapper import tapper, tensors_in
from lockstep.taps.tokens import first_of_rows

_require = functools.partial(hooks.require, "SGLang")
_COLLECTIVES = {
    "all_reduce": ("all-reduce", "summed"),
    "all_gather": ("all-gather", "shared"),
    "reduce_scatter_along_dim": ("reduce-scatter", "scattered"),
}
# Compiled code calls the private ones, through an operator.
_SCATTERS = (
    "reduce_scatter_tensor",
    "_reduce_scatter_tensor",
    "reduce_scatterv",
    "_reduce_scatterv",
)
# With any of these, ranks have different tokens or different parts of the residual stream.
_SHARDS_STREAM = (
    "enable_attn_tp_input_scattered",
    "enable_layernorm_sp",
    "enable_two_batch_overlap",
    "moe_dense_tp_size",
)
_is_accepting = False


def attach() -> None:
    notes.write("engine", text=hooks.version_of("SGLang"))
    for target, hook in _HOOKS.items():
        _require(hook_registry, "HookRegistry").register(
            f"sglang.srt.{target}", hook, hook_registry.HookType.AROUND
        )


def _resolve(target: str) -> Foreign:
    try:
        return pkgutil.resolve_name(f"sglang.srt.{target}")
    except (ImportError, AttributeError) as error:
        raise hooks.moved("SGLang", f"sglang.srt.{target}") from error


def _serve(runner: Foreign) -> None:
    # The registry only logs a hook that it could not apply.
    for target in _HOOKS:
        if not hasattr(_resolve(target), "__wrapped__"):
            raise hooks.moved("SGLang", f"hook at sglang.srt.{target}")
    parallel = _resolve("runtime_context.get_parallel")()
    group = _require(parallel, "attn_tp_group")
    arguments = runner.server_args
    splits_stream = (
        len(group.ranks) != len(parallel.tp_group.ranks)
        or getattr(arguments, "moe_a2a_backend", None) not in (None, "none")
        or any(getattr(arguments, name, None) for name in _SHARDS_STREAM)
    )
    tapper.serve(torch.device(runner.device), group.ranks, splits_stream)
    modules.install()
    pytorch.leave_collectives_to_engine()
    collectives.tap_methods_of_groups(type(group), _COLLECTIVES)
    for name in _SCATTERS:
        if method := getattr(type(group), name, None):
            setattr(type(group), name, collectives.with_taps(method, _scatter, in_traces=False))
    if len(parallel.tp_group.ranks) > 1:
        notes.leave_unchecked(
            "the results of any all-to-all, and of any all-gather or reduce-scatter into a buffer"
        )
        if runner.device != "cpu":  # Many models pick such kernels themselves, batch by batch.
            notes.leave_unchecked(
                "any collective that SGLang fuses or gives a kernel of its own, such as an "
                "all-reduce with its norm, or the multimem gather of logits"
            )


def _scatter(arguments: Sequence[Any], named: Mapping[str, Any]) -> collectives.Call:
    """It turns the rule of the stream off. No row is tapped, since a rank's may all be padding."""
    sent = max(tensors_in(arguments) + tensors_in(named), key=torch.numel)
    return collectives.Call("reduce-scatter", "scattered", arguments[0].ranks, sent, sent[:0])


def _adopt_model(_: None, runner: Foreign, *__: object, **___: object) -> None:
    if not tapper.is_served:
        _serve(runner)
    label = "draft" if runner.is_draft_worker else ""
    layers.adopt(runner.model, layers.declared_by_classes, label, is_served=True)
    compiled.hook_norms(runner.model)


@functools.cache
def _mark_steps_of(scheduler: Foreign) -> None:
    """The scheduler calls this method on the stream of the forward pass."""

    def begin(*_: object, **__: object) -> None:
        tapper.begin_step("model", "begin-joint")

    def end(result: Foreign, *_: object, **__: object) -> None:
        if isinstance(counts := getattr(result, "accept_lens", None), torch.Tensor):
            _tap_accepted((_emitted(result.next_token_ids, counts), counts))
        tapper.end_step()

    if not tapper.is_served:
        raise hooks.moved("SGLang", "call of ModelRunner.load_model")
    if _require(scheduler, "is_generation"):
        worker, name = scheduler.model_worker, "forward_batch_generation"
    else:
        worker, name = scheduler.tp_worker, "forward_batch_embedding"
        notes.leave_unchecked("the embeddings or scores that the pooler returns")
    hooks.wrap("SGLang", worker, name, around(begin, end))
    if hasattr(drafter := getattr(worker, "draft_worker", None), "draft"):
        hooks.wrap("SGLang", drafter, "draft", around(functools.partial(_begin_drafting, drafter)))


def _emitted(tokens: Tensor, counts: Tensor) -> Tensor:
    """Each request has a row of tokens, which may hold anything beyond its count."""
    if len(counts) == 0 or tokens.numel() % len(counts):
        return tokens
    return first_of_rows(tokens.reshape(len(counts), -1), counts)


def _begin_pass(layer: Layer, inputs: Mapping[str, Tensor], rows: int) -> None:
    """An idle batch is all padding. The taps can't be told of 0 rows, so its step ends here."""
    tapper.tap_step_inputs(layer, inputs, rows)
    if rows == 0:
        notes.leave_unchecked("the rest of a step after an idle batch (its rows are padding)")
        tapper.end_step()


def _begin_drafting(drafter: Foreign, batch: Foreign, *_: object, **__: object) -> None:
    """A graph of the draft model pads its batch, and is replayed without ModelRunner.forward."""
    rows = len(batch.seq_lens) * getattr(drafter, "topk", 1)
    _begin_pass(Layer("", "drafter", "block"), {"sequence lengths": batch.seq_lens}, rows)


def _tap_drafts(algorithm: Foreign, tokens: Tensor) -> None:
    if algorithm.is_dflash_family() or algorithm.is_dfly() or algorithm.is_uno():
        notes.leave_unchecked("the logits that verify a block of drafts")
    if algorithm.is_dfly():
        notes.leave_unchecked("the draft tokens (DFly makes them within the target's pass)")
    else:
        tapper.tap_decision("drafter", "output", {"draft tokens": tokens})


def _tap_inputs(runner: Foreign, forward_batch: Foreign, *_: object, **__: object) -> None:
    if not tapper.is_in_step:
        return
    inputs = {"sequence lengths": forward_batch.seq_lens}
    rows = ALL_ROWS if forward_batch.forward_mode.is_extend() else forward_batch.batch_size
    if not getattr(forward_batch, "input_ids_from_graph", False):
        inputs |= {"token ids": forward_batch.input_ids, "positions": forward_batch.positions}
        rows = rows if forward_batch.input_ids is None else len(forward_batch.input_ids)
        is_verifying = forward_batch.forward_mode.is_target_verify() and not runner.is_draft_worker
        if is_verifying and forward_batch.input_ids is not None:
            _tap_drafts(runner.spec_algorithm, forward_batch.input_ids)
    layer = Layer("draft" if runner.is_draft_worker else "", "model", "block")
    _begin_pass(layer, {name: one for name, one in inputs.items() if one is not None}, rows)


def _tap_logits(_runner: object, logits_output: Foreign, *_: object, **__: object) -> None:
    if logits_output.next_token_logits is not None:
        tapper.tap_decision("sampler", "input", {"logits": logits_output.next_token_logits})


def _tap_tokens(tokens: Tensor, *_: object, **__: object) -> None:
    if isinstance(tokens, torch.Tensor):
        tapper.tap_decision("sampler", "output", {"sampled tokens": tokens})


def _tap_unsynced_tokens(_sampler: object, tokens: Tensor, *_: object, **__: object) -> None:
    tapper.tap_decision("sampler", "output", {"sampled tokens before any sync": tokens})


def _tap_unsynced_decision(name: str, values: Tensor) -> None:
    tapper.tap_decision(name, "output", {"decision before any broadcast": values})


def _tap_target_logits(
    _drafts: object, _batch: object, output: Foreign, logits: Tensor, *_: object, **__: object
) -> None:
    layout = output.next_token_logits_layout
    if logits is not None and (layout is None or layout.kind == "full"):
        tapper.tap_decision("verify", "input", {"logits": logits})
    elif logits is not None:
        notes.leave_unchecked("the logits that verify drafts, where each rank has a part")


def _tap_accepted(result: Foreign, *_: object, **__: object) -> None:
    tokens, counts, *_rest = result
    tapper.tap_decision("verify", "output", {"accepted tokens": tokens, "accepted counts": counts})


_with_taps_of_accept = around(_tap_target_logits, _tap_accepted)
_with_tap_of_broadcast = around(
    lambda _group, values, *_, **__: _tap_unsynced_decision("verify", values)
)


def _accept(function: Callable[..., Any], /, *arguments: Foreign, **named: Foreign) -> Foreign:
    """The accept step of EAGLE, STANDALONE and NGRAM. It broadcasts without SpecTpSync."""
    global _is_accepting
    _is_accepting = True
    try:
        return _with_taps_of_accept(function, *arguments, **named)
    finally:
        _is_accepting = False


def _broadcast(function: Callable[..., Any], /, *arguments: Foreign, **named: Foreign) -> Foreign:
    """In any other broadcast, only the source may have made the tensor."""
    if _is_accepting:
        return _with_tap_of_broadcast(function, *arguments, **named)
    return function(*arguments, **named)


_HOOKS: dict[str, Callable[..., Any]] = {
    "model_executor.model_runner.ModelRunner.load_model": around(after=_adopt_model),
    "managers.scheduler.Scheduler.run_batch": around(
        lambda scheduler, *_, **__: _mark_steps_of(scheduler)
    ),
    "model_executor.model_runner.ModelRunner.forward": around(_tap_inputs),
    "model_executor.model_runner.ModelRunner.sample": around(_tap_logits, _tap_tokens),
    "layers.sampler.Sampler._sync_token_ids_across_tp": around(_tap_unsynced_tokens),
    "speculative.spec_tp_sync.SpecTpSync.sync": around(
        lambda _sync, site, values: _tap_unsynced_decision(site.slug, values)
    ),
    "speculative.eagle_utils.eagle_sample": _accept,
    "distributed.parallel_state.GroupCoordinator.broadcast": _broadcast,
}
