#pragma once

// Steps 2 to 7 of docs/contract.md, word for word. Nothing here is shared with kernels/: a
// mistake would have to be made twice to pass.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "checks/draft.hpp"
#include "checks/round_inputs.hpp"

namespace lockstep {

inline constexpr std::size_t kOracleSupport = 32;

/// Why a row is invalid.
struct Invalidity {
  std::string reason;
  std::optional<int> column;  ///< The first score to blame, if any.
};

std::optional<Invalidity> find_invalidity(const RowInputs& row, int vocab_size);
std::optional<Invalidity> find_invalidity(std::span<const float> scores);

/// The best ids from `first` up to `end`, best first: kOracleSupport, or all if there are fewer.
std::vector<std::int64_t> best_ids(std::span<const float> scores, int first, int end);

/// The outputs at a position of a valid row.
Pick pick_from(std::span<const float> scores, const RowInputs& row, int position);

}  // namespace lockstep
