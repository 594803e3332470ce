#include "checks/oracle/blame.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "checks/oracle/rules.hpp"

namespace lockstep {
namespace {

using Ids = std::vector<std::int64_t>;

/// What is left of a shard's `ids` without the longest head of its ranking that they hold.
Ids strays(Ids ids, std::span<const float> scores, int first, int end, Ties ties) {
  for (const std::int64_t ranked :
       best_ids(scores, first, end, std::max<std::size_t>(ids.size(), 1))) {
    const auto found = std::ranges::find_if(ids, [&](std::int64_t id) {
      return id == ranked ||
             (ties == Ties::any && id >= first && id < end && scores[id] == scores[ranked]);
    });
    if (found == ids.end()) break;
    ids.erase(found);
  }
  return ids;
}

}  // namespace

std::optional<int> owner_of_wrong_candidates(std::span<const float> scores, int split,
                                             std::span<const std::int64_t> reported_ids,
                                             Ties ties) {
  if (split == 0) return std::nullopt;
  const auto end = static_cast<int>(scores.size());
  std::array<Ids, 2> reported;
  for (const std::int64_t id : reported_ids) reported.at(id < split ? 0 : 1).push_back(id);
  Ids low_strays = strays(reported[0], scores, 0, split, ties);
  const Ids high_strays = strays(reported[1], scores, split, end, ties);
  if (low_strays.empty() == high_strays.empty()) return std::nullopt;
  if (low_strays.empty()) return 1;

  // Ids of rank 1 that lack its offset look like rank 0's.
  for (std::int64_t& id : low_strays) id += split;
  return reported[1].empty() && strays(low_strays, scores, split, end, ties).empty() ? 1 : 0;
}

}  // namespace lockstep
