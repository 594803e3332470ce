#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "checks/finding.hpp"
#include "checks/probe/snapshot.hpp"

namespace lockstep {

/// What one pair's state was after its latest rounds. A round of a smaller batch leaves the rows
/// beyond it alone, so each element is remembered on its own. One that has no past can't fail.
class History {
 public:
  /// Takes in the state before the first round, or after a round.
  void remember(const SnapshotPair& pair);

  /// The `advance` check, on the round that follows those remembered. `round` counts from 0.
  [[nodiscard]] std::optional<Finding> check_advance(const SnapshotPair& pair,
                                                     std::int64_t round) const;

  /// For each row, whether it is sticky on either rank.
  [[nodiscard]] std::vector<bool> sticky_rows() const;

 private:
  [[nodiscard]] std::optional<Finding> check_rise(const SnapshotPair& pair,
                                                  const Layout::Entry& entry) const;

  struct Past {
    std::array<std::vector<std::uint64_t>, 2> by_rank;
    std::size_t just_seen = 0;  ///< Later elements were those of padding rows in the last round.
  };
  /// By name and address: shapes may share a counter, or each have their own.
  std::map<std::pair<std::string, const void*>, Past> counters_;
  Past sticky_;
};

}  // namespace lockstep
