"""vLLM, with either model runner. A step is one batch: its forward pass, sampling and drafting."""

import functools
import inspect
import sys
from pathlib import Path

import torch
from vllm.distributed import parallel_state

from lockstep._tensors import Tensor
from lockstep.engines import hooks, pytorch
from lockstep.engines.hooks import around
from lockstep.engines.vllm_tokens import TokenWatch, emitted_tokens
from lockstep.taps import Foreign, collectives, compiled, layers, modules, notes
from lockstep.taps.layers import Layer
from lockstep.taps.recorder import ALL_ROWS
from lockstep.taps.tapper import tapper

_require = functools.partial(hooks.require, "vLLM")
_wrap = functools.partial(hooks.wrap, "vLLM")

# On a GPU, compiled code calls the first three through an operator, so their taps change no graph.
_COLLECTIVES = {
    "_all_reduce_out_place": ("all-reduce", "summed"),
    "_all_gather_out_place": ("all-gather", "shared"),
    "_reduce_scatter_out_place": ("reduce-scatter", "scattered"),
    "reduce_scatterv": ("reduce-scatter", "scattered"),
}
_MODEL = Layer("", "model", "block")


def attach() -> None:
    """Every process of a server calls this. Only a worker goes further, once it has its device."""
    from vllm.v1.worker import worker_base

    notes.write("engine", text=hooks.version_of("vLLM"))
    wrapper = _require(worker_base, "WorkerWrapperBase")
    _wrap(wrapper, "init_device", around(after=lambda _, own: _Worker(own)))


def attach_to_core() -> None:
    """A server that has lost a worker still ends with 0."""
    core = _require(sys.modules["vllm.v1.engine.core"], "EngineCoreProc")
    _wrap(core, "_send_engine_dead", around(lambda *_, **__: notes.write("crash")))


class _Worker:
    def __init__(self, wrapper: Foreign) -> None:
        worker = wrapper.worker
        self._runner = _require(worker, "model_runner")
        self._config = config = worker.vllm_config
        self._is_v2 = not hasattr(self._runner, "_model_forward")
        self._tokens = self._requests = self._steps = 0
        self._token_watch: TokenWatch | None = None

        parallel = config.parallel_config
        replica = getattr(parallel, "data_parallel_index", 0)
        splits_stream = bool(
            parallel.use_sequence_parallel_moe
            or getattr(parallel, "enable_hc_sp", False)
            or getattr(config.compilation_config.pass_config, "enable_sp", False)
            or getattr(parallel, "prefill_context_parallel_size", 1) > 1
        )
        tapper.serve(
            worker.device,
            parallel_state.get_tp_group().ranks,
            splits_stream,
            f" of replica {replica}" if replica else "",
        )
        self._keep_caches_apart()

        modules.install()
        compiled.define_operators()
        pytorch.leave_collectives_to_engine()
        _require(parallel_state.GroupCoordinator, "_all_reduce_out_place")
        collectives.tap_methods_of_groups(parallel_state.GroupCoordinator, _COLLECTIVES)

        # The scheduler calls the wrapper, and warm-ups call the worker.
        _wrap(worker, "load_model", around(after=self._adopt_models))
        _wrap(wrapper, "execute_model", around(self._begin_step, self._end_unless_sampling))
        _wrap(wrapper, "sample_tokens", around(after=lambda *_, **__: tapper.end_step()))

    def _keep_caches_apart(self) -> None:
        """vLLM finds compiled code by a hash of its configuration, which knows nothing of hooks."""
        additional = self._config.additional_config
        if isinstance(additional, dict):
            additional["lockstep_taps"] = hooks.version_of("Lockstep")
        else:
            own_hash = additional.compute_hash
            additional.compute_hash = lambda: own_hash() + hooks.version_of("Lockstep")
        compilation = self._config.compilation_config
        if compilation.cache_dir:
            compilation.cache_dir = str(Path(compilation.cache_dir, "lockstep"))

    def _adopt_models(self, *_: object, **__: object) -> None:
        runner = self._runner
        drafter = getattr(runner, "speculator" if self._is_v2 else "drafter", None)
        fuses_norms = (
            self._config.quant_config is not None
            and self._config.compilation_config.pass_config.fuse_norm_quant
        )
        if fuses_norms:
            notes.leave_unchecked("norms in compiled code (vLLM fuses them with the quantisation)")
        for label, model in (
            ("", _require(runner, "get_model")()),
            ("draft", getattr(drafter, "model", None)),
        ):
            model = model.unwrap() if model is not None and hasattr(model, "unwrap") else model
            if isinstance(model, torch.nn.Module):
                layers.adopt(model, layers.declared_by_classes, label, is_served=True)
                if _has_batch_axis(model) and tapper.recorder is not None:
                    tapper.recorder.models_with_batch_axis.add(label)
                if not fuses_norms:
                    compiled.hook_norms(model)
        compiled.leave_our_functions_alone()

        _require(runner, "execute_model_state")
        if self._is_v2:
            _wrap(runner, "prepare_inputs", around(after=self._tap_batch))
        else:
            _wrap(runner, "_model_forward", around(self._tap_inputs))
        if parallel_state.get_pp_group().is_last_rank and not runner.is_pooling_model:
            self._tap_decisions(drafter)
            self._token_watch = TokenWatch.start(self._config, runner, self._is_v2)

    def _begin_step(self, scheduler_output: Foreign) -> None:
        tapper.end_step()
        self._tokens = scheduler_output.total_num_scheduled_tokens
        self._requests = len(scheduler_output.num_scheduled_tokens)
        if self._token_watch is not None:
            self._token_watch.follow(scheduler_output, self._steps)
        self._steps += self._tokens > 0
        if self._tokens > 0:
            tapper.begin_step("model", "begin-joint")

    def _end_unless_sampling(self, *_: object, **__: object) -> None:
        if (
            self._runner.execute_model_state is None
            or not parallel_state.get_pp_group().is_last_rank
        ):
            tapper.end_step()

    def _tap_batch(self, batch: Foreign, *_: object, **__: object) -> None:
        self._tokens = batch.num_tokens
        self._tap_inputs(batch.input_ids, batch.positions)

    def _tap_inputs(self, input_ids: Tensor = None, positions: Tensor = None, **_: object) -> None:
        if not parallel_state.get_pp_group().is_first_rank:
            input_ids = None
        inputs = {"token ids": input_ids, "positions": positions}
        live = {name: one[..., : self._tokens] for name, one in inputs.items() if one is not None}
        if tapper.is_in_step:
            tapper.tap_step_inputs(_MODEL, live, self._tokens)

    def _tap_decisions(self, drafter: Foreign) -> None:
        runner = self._runner
        if getattr(runner, "batch_sharder", None) is not None:
            notes.leave_unchecked("the samplers (each rank samples its own part of the batch)")
            _wrap(
                runner,
                "sample",
                around(after=lambda result, *_, **__: _tap_tokens("sampler", result[0])),
            )
        else:
            _tap_sampler("sampler", _require(runner, "sampler"))
            if self._config.speculative_config is not None:
                _tap_sampler("rejection_sampler", _require(runner, "rejection_sampler"))
        if self._config.speculative_config is not None:
            owner, name = (
                (drafter, "propose") if self._is_v2 else (runner, "propose_draft_token_ids")
            )
            _wrap(owner, name, around(self._begin_drafting, _tap_drafts))

    def _begin_drafting(self, *_: object, **__: object) -> None:
        """A drafter pads its passes in its own ways, but each has a row for each request."""
        pads = (
            self._config.compilation_config.cudagraph_mode.name != "NONE"
            and torch.cuda.is_available()
        )
        if pads:
            notes.leave_unchecked(
                "a draft model's rows beyond one for each request (they may be padding)"
            )
        if tapper.is_in_step:
            requests = {"requests": torch.tensor(self._requests, device="cpu")}
            tapper.tap_step_inputs(
                Layer("", "drafter", "block"), requests, self._requests if pads else ALL_ROWS
            )


def _has_batch_axis(model: torch.nn.Module) -> bool:
    """Whether it runs the code of transformers, as even a Llama does in vLLM 0.36."""
    backend = "vllm.model_executor.models.transformers"
    return any(cls.__module__.startswith(backend) for cls in type(model).__mro__)


def _tap_sampler(name: str, sampler: Foreign) -> None:
    signature = inspect.signature(getattr(sampler, "forward", sampler.__call__))
    if "logits" not in signature.parameters:
        raise hooks.moved("vLLM", f"argument `logits` of its {name}")

    def before(own: object, /, *arguments: object, **named: object) -> None:
        if own is sampler and tapper.is_in_step:
            tapper.tap_decision(
                name, "input", {"logits": signature.bind(*arguments, **named).arguments["logits"]}
            )

    def after(output: Foreign, own: object, /, *_: object, **__: object) -> None:
        if own is sampler:
            _tap_tokens(name, output)

    _wrap(type(sampler), "__call__", around(before, after))


def _tap_tokens(name: str, output: Foreign) -> None:
    if not tapper.is_in_step:
        return
    what = "accepted tokens" if name == "rejection_sampler" else "sampled tokens"
    decisions = {what: emitted_tokens(output)}
    if (counts := getattr(output, "num_sampled", None)) is not None:
        decisions["accepted counts"] = counts
    tapper.tap_decision(name, "output", decisions)


def _tap_drafts(drafts: Foreign, *_: object, **__: object) -> None:
    if isinstance(drafts, list):
        drafts = torch.tensor([token for row in drafts for token in (*row, -1)], device="cpu")
    if tapper.is_in_step and isinstance(drafts, torch.Tensor):
        tapper.tap_decision("drafter", "output", {"draft tokens": drafts})
