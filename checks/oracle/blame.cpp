#include "checks/oracle/blame.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "checks/oracle/rules.hpp"

namespace lockstep {
namespace {

using Ids = std::vector<std::int64_t>;

/// What is left of `ids` without the longest head of the ranking that it holds.
Ids strays(Ids ids, const Ids& ranking) {
  for (const std::int64_t id : ranking) {
    const auto found = std::ranges::find(ids, id);
    if (found == ids.end()) break;
    ids.erase(found);
  }
  return ids;
}

}  // namespace

std::optional<int> owner_of_wrong_candidates(std::span<const float> scores, int split,
                                             std::span<const std::int64_t> reported_ids) {
  const std::array rankings{best_ids(scores, 0, split),
                            best_ids(scores, split, static_cast<int>(scores.size()))};
  std::array<Ids, 2> reported;
  for (const std::int64_t id : reported_ids) reported.at(id < split ? 0 : 1).push_back(id);
  Ids low_strays = strays(reported[0], rankings[0]);
  const Ids high_strays = strays(reported[1], rankings[1]);
  if (low_strays.empty() == high_strays.empty()) return std::nullopt;
  if (low_strays.empty()) return 1;

  // Ids of rank 1 that lack its offset look like rank 0's.
  for (std::int64_t& id : low_strays) id += split;
  return reported[1].empty() && strays(low_strays, rankings[1]).empty() ? 1 : 0;
}

}  // namespace lockstep
