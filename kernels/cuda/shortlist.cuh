#pragma once

// What a worker tells a leader of one tile of logits:
//
//   a shortlist   its kSupport best logits, and
//   ceilings      for each panel, a score that none of its other logits is above.
//
// Entry i has the i-th key, and the ceilings of the panels i, i + kSupport and so on. It moves as
// one word, which is never 0, and its reader clears it. So there is no flag or fence.

#include "kernels/cuda/port.cuh"
#include "kernels/cuda/tile.cuh"

namespace lockstep {

/// Some columns of one position of one row.
struct Span {
  int row;
  int position;
  int index;
  int first;  ///< Column, within the shard.
  int width;

  __device__ static Span at(const SelectJob& job, int row, int position, int index) {
    const int first = index * job.tiling.span_columns;
    return {row, position, index, first,
            min(job.tiling.span_columns, job.round.shard.width - first)};
  }

  __device__ const Bf16* logits(const SelectJob& job) const {
    return job.round.logits(row, position) + first;
  }

  /// The first of its entries, which go by tile.
  __device__ ShortlistEntry* entries(const SelectJob& job) const {
    const unsigned cell = row * job.shortlists.depth + position;
    return job.shortlists.entries + (cell * job.tiling.spans + index) * job.tiling.tiles * kSupport;
  }
};

__device__ inline void store_entry(ShortlistEntry* to, const ShortlistEntry& entry) {
  const auto [low, high] = std::bit_cast<ulonglong2>(entry);
  asm volatile(
      "{ .reg .b128 word; mov.b128 word, {%1, %2}; st.relaxed.gpu.global.b128 [%0], word; }"
      :
      : "l"(to), "l"(low), "l"(high)
      : "memory");
}

__device__ inline ShortlistEntry load_entry(const ShortlistEntry* from) {
  ulonglong2 word;
  asm volatile(
      "{ .reg .b128 word; ld.relaxed.gpu.global.b128 word, [%2]; mov.b128 {%0, %1}, word; }"
      : "=l"(word.x), "=l"(word.y)
      : "l"(from)
      : "memory");
  return std::bit_cast<ShortlistEntry>(word);
}

/// By a whole warp. A key is 0 if it took too long.
__device__ inline ShortlistEntry take_entry(ShortlistEntry* from, const Patience& patience) {
  ShortlistEntry entry = load_entry(from);
  for (DeviceWait wait(patience);
       __any_sync(kWholeWarp, entry.key == 0) && !__any_sync(kWholeWarp, wait.expired());)
    entry = load_entry(from);
  store_entry(from, {});
  return entry;
}

/// A row's blocks count themselves out: its leader, and a worker for each tile.
__device__ inline void retire(const SelectJob& job, int row) {
  const int tiles = (job.end_position - job.first_position) * job.tiling.shard_tiles();
  atomicInc(&job.round.state.done[row], tiles);  // The last wraps it to 0.
}

}  // namespace lockstep
