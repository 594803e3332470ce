#pragma once

// The Markov sums of contract step 1, by any number of warps.

#include <cuda_bf16.h>

#include "kernels/cuda/port.cuh"

namespace lockstep {

static_assert(kPanelColumns == 2 * kWarpThreads, "a lane sums two columns of a panel");

__device__ inline float2 widen_pair(std::uint32_t pair) {
  return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xFFFF0000)};
}

/// A lane's two sums for each of the tokens, from one read of a panel.
template <int kRows>
__device__ void sum_panel(const Bias& bias, int panel, const int* tokens, float2 (&sums)[kRows]) {
  const auto* column = reinterpret_cast<const std::uint32_t*>(bias.panel(panel)) + lane_id();
  const auto* factors = reinterpret_cast<const uint2*>(bias.in);
  std::uint32_t weights[kRankStep];
#pragma unroll
  for (int r = 0; r < kRankStep; ++r) weights[r] = __ldcg(column + r * kWarpThreads);

#pragma unroll 1
  for (int first = 0; first < bias.rank; first += kRankStep) {
    column += kRankStep * kWarpThreads;
#pragma unroll
    for (int quad = 0; quad < kRankStep; quad += 4) {
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const unsigned at = tokens[row] * (bias.rank / 4) + first / 4;
        const uint2 packed = __ldg(factors + at + quad / 4);
        const float2 pairs[] = {widen_pair(packed.x), widen_pair(packed.y)};
#pragma unroll
        for (int r = 0; r < 4; ++r) {
          const float factor = r % 2 == 0 ? pairs[r / 2].x : pairs[r / 2].y;
          const float2 weight = widen_pair(weights[quad + r]);
          sums[row].x = __fmaf_rn(factor, weight.x, sums[row].x);
          sums[row].y = __fmaf_rn(factor, weight.y, sums[row].y);
        }
      }
      // Each register is refilled as soon as it is free, which keeps the loads in flight.
#pragma unroll
      for (int r = quad; r < quad + 4; ++r) {
        if (first + kRankStep < bias.rank) weights[r] = __ldcg(column + r * kWarpThreads);
      }
    }
  }
}

/// Bias rows that are wanted. Row i follows `tokens[i]`, and becomes row `places[i]` of `rows`.
struct BiasOrders {
  const int* tokens;
  const int* places;  ///< Null means 0, 1, 2 and so on.
  int count;
  Bf16* rows;
};

template <int kRows>
__device__ void fill_panel(const Bias& bias, int panel, const BiasOrders& orders, int first) {
  int tokens[kRows];
#pragma unroll
  for (int row = 0; row < kRows; ++row)
    tokens[row] = orders.tokens[min(first + row, orders.count - 1)];
  float2 sums[kRows] = {};
  sum_panel(bias, panel, tokens, sums);
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    if (first + row >= orders.count) break;
    const int place = orders.places == nullptr ? first + row : orders.places[first + row];
    auto* out = reinterpret_cast<__nv_bfloat162*>(orders.rows + place * bias.stride());
    out[panel * kWarpThreads + lane_id()] = __float22bfloat162_rn(sums[row]);
  }
}

/// This block's share of the orders. Where there are more than one warp can hold, neighbouring
/// warps take the same panel at the same time, so the weights still leave DRAM once.
__device__ inline void fill_orders(const Bias& bias, const BiasOrders& orders, int block,
                                   int blocks) {
  const int passes = divide_up(orders.count, +kRowsPerPass);
  const int warp = block * kBlockWarps + static_cast<int>(threadIdx.x / kWarpThreads);
  for (int item = warp; item < bias.panels * passes; item += blocks * kBlockWarps) {
    const int first = item % passes * kRowsPerPass;
    if (first + 1 == orders.count) {
      fill_panel<1>(bias, item / passes, orders, first);
    } else {
      fill_panel<kRowsPerPass>(bias, item / passes, orders, first);
    }
  }
}

}  // namespace lockstep
