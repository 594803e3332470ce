#pragma once

#include <cstdint>
#include "base/hash.hpp"

namespace lockstep {

/// Which request a row of an accept step serves, and which row of a pool each of its positions has.
/// The pool has so many rows for each kind of request, and a kind has its own settings.
struct RequestPlan {
  std::uint64_t seed = 0;
  int kinds = 1;
  int rows_of_kind = 2;
  int first_positions = 4096;  ///< A request begins at a position below this.

  [[nodiscard]] LOCKSTEP_HD bool is_new(std::uint64_t round, int row) const {
    return round == 0 || turn_of(round, row) != turn_of(round - 1, row);
  }

  /// Every step is a bijection of 62 bits, so no two requests share one.
  [[nodiscard]] LOCKSTEP_HD std::uint64_t seed_of(std::uint64_t round, int row) const {
    constexpr std::uint64_t kBits = (std::uint64_t{1} << 62) - 1;
    const std::uint64_t spread =
        (seed + (turn_of(round, row) << 16) + row) * (mix64(1) | 1) & kBits;
    return (spread ^ spread >> 31) * (mix64(2) | 1) & kBits;
  }

  /// The kinds come in turn, so that a few rounds have them all.
  [[nodiscard]] LOCKSTEP_HD int kind_of(std::uint64_t round, int row) const {
    return static_cast<int>((mix64(seed) % kinds + turn_of(round, row) * 5 + row) % kinds);
  }

  [[nodiscard]] LOCKSTEP_HD std::int64_t first_position(std::uint64_t round, int row) const {
    return static_cast<std::int64_t>(mix64(seed_of(round, row)) % first_positions);
  }

  /// A position that was drafted and not reached has the same row in the next round, so that noise
  /// which is used again there meets the same odds, and shows. Neighbours have different rows.
  [[nodiscard]] LOCKSTEP_HD int pool_row(std::uint64_t round, int row,
                                         std::int64_t position) const {
    const std::uint64_t bits = mix64(seed_of(round, row));
    const std::uint64_t step = 1 + (bits >> 32) % (rows_of_kind - 1);
    return kind_of(round, row) * rows_of_kind +
           static_cast<int>(((bits & 0xFFFF) + step * position) % rows_of_kind);
  }

 private:
  /// A request lasts for two to eight rounds.
  LOCKSTEP_HD static std::uint64_t turn_of(std::uint64_t round, int row) {
    return (round + row / 7) / (2 + row % 7);
  }
};

}  // namespace lockstep
