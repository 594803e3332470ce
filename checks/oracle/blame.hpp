#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace lockstep {

/// Which of two equal scores comes first.
enum class Ties { lower_id, any };

/// When both ranks report the same wrong support: the rank whose candidates alone explain it.
///
/// A rank that proposed rightly has the head of its own ranking in the support, however much of
/// it the other rank's candidates pushed out.
std::optional<int> owner_of_wrong_candidates(std::span<const float> scores, int split,
                                             std::span<const std::int64_t> reported_ids, Ties ties);

}  // namespace lockstep
