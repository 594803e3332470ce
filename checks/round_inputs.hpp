#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/bf16.hpp"

namespace lockstep {

struct RowInputs {
  float temperature = 0;
  std::int32_t anchor = 0;
  std::uint64_t seed = 0;
  std::uint64_t round = 0;
  std::uint64_t first_position = 0;
};

/// What a round was given, on the host and over the whole vocabulary.
struct RoundInputs {
  int depth = 0;
  int live_rows = 0;
  std::vector<RowInputs> rows;
  /// Fills `out` with a position's logits, from column `first` on. Any thread may call it.
  std::function<void(int row, int position, int first, std::span<Bf16> out)> logits;
  /// Optional: the same over the whole vocabulary, for an engine that selects among logits which
  /// are wider than bf16.
  std::function<void(int row, int position, std::span<float> out)> wide_logits;
  /// Optional: each position's draw, from 0 up to 1, in place of the rows' keys.
  std::vector<float> draws;
};

}  // namespace lockstep
