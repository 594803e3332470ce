"""The headers in include/lockstep, field for field. A test compares the layouts."""

from collections.abc import Sequence
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    addressof,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
    create_string_buffer,
)
from threading import local

from lockstep._native import Error

VERSION = 2
MAX_AXES = 8
MAX_RANKS = 16


def _numbered(names: str, first: int) -> dict[str, int]:
    return {name: number for number, name in enumerate(names.split(), first)}


DTYPES = _numbered(
    "bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 bfloat16 float32 float64", 1
)
ROLES = _numbered("zero match advance note scratch input constant", 1)
LEVELS = _numbered("agree sampled close exact", 0)
ID_ORDERS = _numbered("ascending best-first any", 0)
GREEDY_QS = _numbered("zeros one-hot anything", 0)
DRAFTS = _numbered("sampled argmax own", 1)
TIES = _numbered("any all lowest-ids", 0)
WHOLE_VOCABULARY = -1
BIASES = _numbered("none any-order ordered", 0)
MARKS = _numbered("INSTANT BEGIN END FAIL SPAN SEND RECEIVE", 0)
ROUND_KINDS = _numbered("decode prefill mixed warm-up dummy", 0)
FIELD_JSON = 3
BACKENDS = {"host": 1, "cuda": 2}
LINKS = {"peer": 1, "nccl": 2, "mpi": 4}
BY_ROW, REWRITTEN, SHARDED, DIGESTED = 1, 2, 4, 8


def number_of(table: dict[str, int], name: str, what: str) -> int:
    if name not in table:
        raise Error(f"there is no {what} {name!r}; choose from {', '.join(table)}")
    return table[name]


def mask_of(table: dict[str, int], names: str | Sequence[str], what: str) -> int:
    return sum(
        {number_of(table, name, what) for name in ([names] if isinstance(names, str) else names)}
    )


def name_of(table: dict[str, int], number: int) -> str:
    return next(name for name, value in table.items() if value == number)


_kept = local()


def message(text: str) -> int:
    """A lockstep_error for a callback to return. It lasts until this thread's next one."""
    _kept.message = create_string_buffer(text.replace("\0", "?").encode(errors="replace"))
    return addressof(_kept.message)


Extents = c_int64 * MAX_AXES


def extents(name: str, shape: Sequence[int]) -> object:
    if len(shape) > MAX_AXES:
        raise Error(f"{name!r} has {len(shape)} axes; the limit is {MAX_AXES}")
    return Extents(*shape)


class Tensor(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("role", c_int),
        ("dtype", c_int),
        ("data", c_void_p),
        ("axes", c_int32),
        ("shape", Extents),
        ("flags", c_uint32),
        ("step", c_uint64),
    )


class Promise(Structure):
    _fields_ = (
        ("level", c_int),
        ("support", c_int32),
        ("id_order", c_int),
        ("greedy_q", c_int),
        ("tolerance", c_double),
        ("deterministic", c_int32),
        ("before_bias", c_int32),
        ("top_k", c_int32),
        ("top_p", c_double),
        ("min_p", c_double),
        ("filters", c_char_p),
    )


class Verifier(Structure):
    _fields_ = (
        ("draft", c_int),
        ("filters", c_char_p),
        ("ties", c_int),
        ("dtype", c_int),
        ("sharded", c_int32),
    )


class Accept(Structure):
    _fields_ = (
        ("dtype", c_int),
        ("logits", c_void_p),
        ("draft_logits", c_void_p),
        ("draft_probs", c_void_p),
        ("draft_tokens", c_void_p),
        ("temperature", c_void_p),
        ("top_k", c_void_p),
        ("top_p", c_void_p),
        ("min_p", c_void_p),
        ("seeds", c_void_p),
        ("positions", c_void_p),
        ("tokens", c_void_p),
    )


class Shape(Structure):
    _fields_ = (("batch", c_int32), ("depth", c_int32))


class Input(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int),
        ("axes", c_int32),
        ("shape", Extents),
        ("shard_axis", c_int32),
        ("shard_first", c_int64),
        ("shard_count", c_int64),
        ("low", c_double),
        ("high", c_double),
    )


class Bytes(Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t))


Option = CFUNCTYPE(c_char_p, c_void_p, c_char_p)


class Context(Structure):
    _fields_ = (
        ("state", c_void_p),
        ("rank", c_int32),
        ("on_one_host", c_int32),
        ("backend", c_uint32),
        ("link", c_uint32),
        ("captured", c_int32),
        ("device", c_int32),
        ("stream", c_void_p),
        ("abort", c_void_p),
        ("abort_on_host", POINTER(c_uint32)),
        ("patience_ns", c_uint64),
        ("vocab_size", c_int32),
        ("first_column", c_int32),
        ("width", c_int32),
        ("stride", c_int32),
        ("largest", Shape),
        ("first_epoch", c_uint64),
        ("logits", c_void_p),
        ("live_rows", c_void_p),
        ("temperature", c_void_p),
        ("keys", c_void_p),
        ("anchor", c_void_p),
        ("draws", c_void_p),
        ("markov_rank", c_int32),
        ("markov_in", c_void_p),
        ("markov_out", c_void_p),
        ("frequent_tokens", POINTER(c_int32)),
        ("frequent_count", c_int32),
        ("tokens", c_void_p),
        ("ids", c_void_p),
        ("q", c_void_p),
        ("nccl_comm", c_void_p),
        ("option", Option),
        ("allocate", CFUNCTYPE(c_void_p, c_void_p, c_size_t)),
        ("add_input", CFUNCTYPE(c_void_p, c_void_p, POINTER(Input))),
        ("peer_buffer", CFUNCTYPE(c_void_p, c_void_p, c_size_t, POINTER(c_void_p))),
        ("exchange", CFUNCTYPE(c_void_p, c_void_p, c_char_p, c_size_t, POINTER(c_size_t))),
        ("watch", CFUNCTYPE(c_void_p, c_void_p, POINTER(Tensor))),
        ("all_gather", CFUNCTYPE(c_char_p, c_void_p, c_void_p, c_void_p, c_size_t)),
        ("ranks", c_int32),
        ("first_columns", c_int32 * MAX_RANKS),
        ("widths", c_int32 * MAX_RANKS),
        ("peer_buffers", CFUNCTYPE(c_void_p, c_void_p, c_size_t)),
        ("exchange_all", CFUNCTYPE(c_void_p, c_void_p, c_char_p, c_size_t)),
        ("accept", POINTER(Accept)),
    )


class Case(Structure):
    _fields_ = (
        ("shape", Shape),
        ("vocab_size", c_int32),
        ("split", c_int32),
        ("markov_rank", c_int32),
        ("has_padding_rows", c_int32),
        ("has_greedy_rows", c_int32),
        ("ranks", c_int32),
        ("widths", c_int32 * MAX_RANKS),
    )


Unsupported = CFUNCTYPE(c_void_p, POINTER(Case))
Hook = CFUNCTYPE(c_void_p, c_void_p)
ShapeHook = CFUNCTYPE(c_void_p, c_void_p, Shape)
Destroy = CFUNCTYPE(None, c_void_p)
Unload = CFUNCTYPE(None)


class Drafter(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("versions", c_char_p),
        ("file", c_char_p),
        ("backends", c_uint32),
        ("links", c_uint32),
        ("bias", c_int),
        ("compiles_late", c_int32),
        ("unsupported", Unsupported),
        ("create", Hook),
        ("prepare", ShapeHook),
        ("enqueue", ShapeHook),
        ("reset", Hook),
        ("destroy", Destroy),
        ("capture", ShapeHook),
        ("replay", ShapeHook),
        ("unload", Unload),
        ("group_sizes", c_uint32),
    )


class Description(Structure):
    _fields_ = (
        ("drafter", POINTER(Drafter)),
        ("promise", POINTER(Promise)),
        ("option", Option),
        ("verifier", POINTER(Verifier)),
    )


ClassLoader = CFUNCTYPE(c_void_p, c_char_p, c_void_p)


class ProbeOptions(Structure):
    _fields_ = (
        ("abi_version", c_uint32),
        ("rank", c_int32),
        ("device", c_int32),
        ("slots", c_int32),
        ("input_slots", c_int32),
        ("folder", c_char_p),
        ("off", c_int32),
        ("ranks", c_int32),
    )


class ProbeContext(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("tensors", POINTER(Tensor)),
        ("tensor_count", c_int32),
        ("live_rows", c_void_p),
        ("promise", POINTER(Promise)),
        ("vocab_size", c_int32),
    )


Exchange = CFUNCTYPE(c_void_p, c_void_p, c_void_p, c_size_t, c_void_p, c_size_t, c_double)


class Report(Structure):
    _fields_ = (
        ("verdict", c_int),
        ("rounds_checked", c_int64),
        ("text", c_char_p),
        ("json", c_char_p),
    )


class EventsOptions(Structure):
    _fields_ = (
        ("abi_version", c_uint32),
        ("stage", c_char_p),
        ("rank", c_int32),
        ("folder", c_char_p),
        ("run_id", c_char_p),
        ("buffer_bytes", c_size_t),
        ("flush_seconds", c_double),
        ("part_bytes", c_size_t),
    )


class Field(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("kind", c_int),
        ("integer", c_int64),
        ("real", c_double),
        ("data", c_char_p),
    )


class Event(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("request_id", c_char_p),
        ("fields", POINTER(Field)),
        ("field_count", c_int32),
        ("mark", c_int),
        ("stage", c_char_p),
        ("time_ns", c_int64),
        ("elapsed_ns", c_int64),
    )


class Phase(Structure):
    _fields_ = (("began_ns", c_int64), ("range", c_uint64))


class TimerOptions(Structure):
    _fields_ = (
        ("abi_version", c_uint32),
        ("rank", c_int32),
        ("device", c_int32),
        ("marker", c_char_p),
        ("folder", c_char_p),
        ("timeout", c_double),
        ("ranks", c_int32),
    )
