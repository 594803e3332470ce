#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/problem.hpp"

namespace lockstep {

/// The bias is computed for this many columns at a time.
inline constexpr int kPanelColumns = 64;
/// The Markov rank is padded with zeros to a multiple of this, which changes no sum.
inline constexpr int kRankStep = 16;

/// In place of a cache slot.
inline constexpr int kMiss = -1;

/// One shard's Markov weights and its cache of bias rows, in device memory. Without weights,
/// `rank` is 0.
struct Bias {
  int rank = 0;
  int panels = 0;
  const Bf16* in = nullptr;  ///< [vocab_size, rank]
  /// [panels, rank, kPanelColumns]. A sum runs in the order of the rank, so the parallelism is
  /// across columns, and those lie side by side.
  const Bf16* out = nullptr;
  const std::int32_t* slot_of = nullptr;  ///< [vocab_size]: a row of the cache, or kMiss.
  const Bf16* cache = nullptr;            ///< [slots, stride()]

  [[nodiscard]] LOCKSTEP_HD constexpr std::size_t columns() const {
    return static_cast<unsigned>(panels * kPanelColumns);
  }
  /// Behind a row's columns are its ceilings: the highest of each panel, or NaN if one is.
  [[nodiscard]] LOCKSTEP_HD constexpr unsigned ceiling_of(int panel) const {
    return panels * kPanelColumns + panel;
  }
  [[nodiscard]] LOCKSTEP_HD constexpr std::size_t stride() const {
    return round_up<unsigned>(ceiling_of(panels), kPanelColumns);
  }
  [[nodiscard]] LOCKSTEP_HD constexpr const Bf16* factors(int token) const {
    return in + static_cast<std::size_t>(token) * rank;
  }
  [[nodiscard]] LOCKSTEP_HD constexpr const Bf16* panel(int index) const {
    return out + static_cast<std::size_t>(index) * rank * kPanelColumns;
  }
};

}  // namespace lockstep
