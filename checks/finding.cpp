#include "checks/finding.hpp"

#include <algorithm>
#include <limits>
#include <set>
#include <tuple>

namespace lockstep {

Finding finding_at(Check check, const TensorSpec& tensor, std::size_t index) {
  Finding finding{.check = check, .tensor = tensor.name};
  const Extents at = tensor.coordinates(index);
  if (!at.empty()) finding.row = static_cast<int>(at[0]);
  if (at.size() > 1) finding.position = static_cast<int>(at[1]);
  return finding;
}

bool is_earlier(const Finding& left, const Finding& right) {
  const auto place = [](const Finding& finding) {
    return std::tuple(finding.round, finding.row,
                      finding.position.value_or(std::numeric_limits<int>::max()), finding.check);
  };
  return place(left) < place(right);
}

void keep_earliest(Findings& kept, const Findings& more) {
  if (more.empty()) return;
  Findings all = std::move(kept);
  all.insert(all.end(), more.begin(), more.end());
  std::ranges::stable_sort(all, is_earlier);
  kept.clear();
  std::set<Check> seen;
  for (Finding& finding : all) {
    if (seen.insert(finding.check).second) kept.push_back(std::move(finding));
  }
}

}  // namespace lockstep
