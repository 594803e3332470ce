#pragma once

// Made-up logits on a GPU, for the feed and for the audit.

#include <limits>

#include "kernels/problem.hpp"
#include "rig/workloads/recipe.hpp"

namespace lockstep {

inline constexpr int kLogitThreads = 256;

struct alignas(16) LogitVector {
  Bf16 logits[kVectorColumns];
};

/// The blocks along x, for a row of so many columns.
inline int blocks_for_logits(int columns) {
  constexpr int kThreadVectors = 2;
  return divide_up(columns, kLogitThreads * kThreadVectors * kVectorColumns);
}

/// The blocks along x fill `count` columns, a multiple of kVectorColumns.
struct LogitStretch {
  std::uint64_t round;
  int row;
  int position;
  bool live;
  int first_column;
  int count;
  Bf16* out;

  /// Each pattern has a loop of its own, from which the terms that it does not use fall away.
  template <int kPattern = 0>
  __device__ void fill(const LogitRecipe& recipe) const {
    if (static_cast<int>(recipe.pattern) != kPattern) {
      if constexpr (kPattern < static_cast<int>(kLastPattern)) fill<kPattern + 1>(recipe);
      return;
    }
    const LogitRow logits =
        LogitRecipe{static_cast<Pattern>(kPattern), recipe.seed, recipe.vocab_size}.row(
            round, row, position, live);
    // Few vectors have a frequent token or padding, so the others are spared the test for those.
    LogitRow usual = logits;
    usual.frequent_boost = 0;
    usual.vocab_size = std::numeric_limits<int>::max();
#pragma unroll 1
    for (int at = blockIdx.x * kLogitThreads + threadIdx.x; at < count / kVectorColumns;
         at += gridDim.x * kLogitThreads) {
      const int first = first_column + at * kVectorColumns;
      __builtin_assume(first >= 0 && first < 2 * kMaxVocab);
      LogitVector vector;
#pragma unroll
      for (int index = 0; index < kVectorColumns; ++index)
        vector.logits[index] = usual(first + index);
      reinterpret_cast<LogitVector*>(out)[at] = vector;
      const int last = first + kVectorColumns - 1;
      const auto mend = [&](int column) { out[column - first_column] = logits(column); };
      if (logits.frequent_boost != 0) logits.frequent.for_each_between(first, last, mend);
#pragma unroll 1
      for (int column = max(first, logits.vocab_size); column <= last; ++column) mend(column);
    }
  }
};

}  // namespace lockstep
