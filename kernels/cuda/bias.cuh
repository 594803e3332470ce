#pragma once

// The Markov sums of contract step 1, by any number of warps. A sum must run in the order of the
// rank, which rules out tensor cores.

#include <cuda_bf16.h>

#include "kernels/cuda/panel_reader.cuh"
#include "kernels/cuda/tile.cuh"

namespace lockstep {

static_assert(kPanelColumns == 2 * kWarpThreads, "a lane sums two columns of a panel");
static_assert(kRowsPerPass * kChunkTerms == 2 * kWarpThreads, "a lane brings two factors a chunk");

/// A warp's shared memory for the factors of one chunk, and of the next.
struct alignas(16) FactorStage {
  float factors[2][kRowsPerPass][kChunkTerms];
};

__device__ inline float2 widen_pair(std::uint32_t pair) {
  return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xFFFF0000)};
}

template <int kRows>
__device__ void add_chunk(const Chunk& chunk, const float (&factors)[kRowsPerPass][kChunkTerms],
                          float2 (&sums)[kRows]) {
#pragma unroll
  for (int term = 0; term < kChunkTerms; ++term) {
    const float2 weight = widen_pair(chunk.weights[term][lane_id()]);
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      sums[row].x = __fmaf_rn(factors[row][term], weight.x, sums[row].x);
      sums[row].y = __fmaf_rn(factors[row][term], weight.y, sums[row].y);
    }
  }
}

/// So many lanes bring the factors of one row.
inline constexpr int kRowLanes = kWarpThreads / kRowsPerPass;

/// A lane's two sums for each row, from one read of the open panel. `factors` is the row of
/// `markov_in` for row `lane / kRowLanes`.
template <int kRows>
__device__ void sum_panel(auto& reader, const Bf16* factors, FactorStage& stage,
                          float2 (&sums)[kRows]) {
  const int own = lane_id() % kRowLanes;
#pragma unroll 1
  for (int chunk = own; chunk < reader.chunks(); chunk += kRowLanes)
    asm volatile("prefetch.global.L1 [%0];" : : "l"(factors + chunk * kChunkTerms));
  const auto fetch = [&](int chunk) {
    return __ldg(reinterpret_cast<const std::uint32_t*>(factors + chunk * kChunkTerms) + own);
  };
  const auto put = [&](int chunk, std::uint32_t pair) {
    reinterpret_cast<float2*>(stage.factors[chunk & 1])[lane_id()] = widen_pair(pair);
  };
  put(0, fetch(0));
  __syncwarp();
  reader.read([&](int index, const Chunk& chunk) {
    const std::uint32_t next = fetch(min(index + 1, reader.chunks() - 1));
    add_chunk(chunk, stage.factors[index & 1], sums);
    put(index + 1, next);
  });
}

/// Bias rows that are wanted. Row i follows `tokens[i]`, and becomes row `places[i]` of `rows`.
struct BiasOrders {
  const int* tokens;
  const int* places;  ///< Null means 0, 1, 2 and so on.
  int count;
  Bf16* rows;

  [[nodiscard]] __device__ int passes() const { return divide_up(count, +kRowsPerPass); }
};

/// By a warp, from each lane's pair of columns.
__device__ inline void write_panel(const Bias& bias, int panel, float2 sums, Bf16* row) {
  const auto pair = std::bit_cast<ScorePair>(__nv_bfloat162_raw(__float22bfloat162_rn(sums)));
  reinterpret_cast<ScorePair*>(row)[panel * kWarpThreads + lane_id()] = pair;
  const Key highest = __reduce_max_sync(kWholeWarp, key_of(higher_of(pair, pair << 16), 0));
  if (lane_id() == 0) row[bias.ceiling_of(panel)] = static_cast<Bf16>(pair_of(highest));
}

template <int kRows>
__device__ void fill_panel(const Bias& bias, int panel, const BiasOrders& orders, int first,
                           auto& reader, FactorStage& stage) {
  const int token = orders.tokens[min(first + lane_id() / kRowLanes, orders.count - 1)];
  float2 sums[kRows] = {};
  sum_panel(reader, bias.factors(token), stage, sums);
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    if (first + row >= orders.count) break;
    const int place = orders.places == nullptr ? first + row : orders.places[first + row];
    write_panel(bias, panel, sums[row], orders.rows + place * bias.stride());
  }
}

/// This block's share of the orders. Where there are more than one warp can hold, neighbouring
/// warps take the same panel at the same time, so the weights still leave DRAM once.
__device__ void fill_orders(const Bias& bias, const BiasOrders& orders, int block, int blocks,
                            auto& reader, FactorStage& stage) {
  const int passes = orders.passes();
  for (int item = block * kScorerWarps + warp_id(); item < bias.panels * passes;
       item += blocks * kScorerWarps) {
    const int first = item % passes * kRowsPerPass;
    reader.open(item / passes);
    if (first + 1 == orders.count) {
      fill_panel<1>(bias, item / passes, orders, first, reader, stage);
    } else {
      fill_panel<kRowsPerPass>(bias, item / passes, orders, first, reader, stage);
    }
  }
}

}  // namespace lockstep
