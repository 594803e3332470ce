"""An exchange between two ranks' Triton kernels, through each other's memory.

Each lane sends one 8-byte word, which holds its payload and the epoch's tag, by a system-scope
store. So there is no flag to be seen before its data, no fence, and no atomic, which PCIe peers
lack. A channel has two slots that alternate, which is safe while both ranks exchange every epoch.
"""

import triton
import triton.language as tl

PAYLOAD_BITS = tl.constexpr(40)
_TAGS = tl.constexpr((1 << 24) - 1)


def buffer_bytes(channels: int, lanes: int) -> int:
    """The size of each rank's buffer, which must be zero at first."""
    return channels * 2 * lanes * 8


@triton.jit
def exchange(
    payload: tl.tensor,
    local: tl.tensor,
    remote: tl.tensor,
    channel: tl.tensor,
    epoch: tl.tensor,
    failed: tl.tensor,
    abort: tl.tensor,
    patience_ns: tl.tensor,
) -> tuple[tl.tensor, tl.tensor]:
    """Returns the peer's payload, and whether the channel has failed.

    `payload` is a vector of int64 below 2^40. `local`, `remote` and `abort` are addresses, as
    integers. One program at a time uses a channel, and both ranks' programs must be resident.
    `epoch` rises by one with each call, and must come from device memory, or a graph would freeze
    it. A channel that has `failed`, which is 0 or 1, never waits again.
    """
    lanes: tl.constexpr = payload.shape[0]
    offsets = ((channel * 2 + epoch % 2) * lanes + tl.arange(0, lanes)).to(tl.int64) * 8
    tag = epoch.to(tl.int64) % _TAGS + 1
    tl.inline_asm_elementwise(
        "st.relaxed.sys.global.u64 [$1], $2; mov.u32 $0, 0;",
        "=r,l,l",
        [remote + offsets, tag << PAYLOAD_BITS | payload],
        dtype=tl.int32,
        is_pure=False,
        pack=1,
    )

    start = _now(offsets)
    words = tl.zeros_like(offsets)
    state = 1 + failed.to(tl.int32)  # 0: all have come. 1: waiting. 2: given up.
    while state == 1:
        words = _load_word(local + offsets)
        waited = _now(offsets) - start
        # The abort word is a trip over PCIe away, so only a long wait looks at it.
        aborts = (abort + 0 * offsets).to(tl.pointer_type(tl.int32))
        aborted = tl.load(aborts, mask=waited > 1_000_000, other=0, volatile=True) != 0
        has_come = (words >> PAYLOAD_BITS & _TAGS) == tag
        state = tl.max(tl.where(has_come, 0, tl.where(aborted | (waited > patience_ns), 2, 1)))
    # Every warp must have read this slot before the next send lets the peer reuse it.
    tl.debug_barrier()
    return words & ((1 << PAYLOAD_BITS) - 1), state // 2


@triton.jit
def _load_word(addresses: tl.tensor) -> tl.tensor:
    return tl.inline_asm_elementwise(
        "ld.relaxed.sys.global.u64 $0, [$1];", "=l,l", [addresses], tl.int64, is_pure=False, pack=1
    )


@triton.jit
def _now(like: tl.tensor) -> tl.tensor:
    return tl.inline_asm_elementwise(
        "mov.u64 $0, %globaltimer;", "=l,l", [like], tl.int64, is_pure=False, pack=1
    )
