#include "checks/variety.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace lockstep {

void Variety::add(const Snapshot& snapshot) {
  for (const Layout::Entry& entry : snapshot.layout->entries()) {
    if (entry.watch.role != Role::match) continue;
    Seen& seen = seen_[entry.watch.spec.name];
    const auto data = snapshot.view(entry).data;
    if (seen.has_changed) continue;
    if (seen.first.size() != data.size()) seen.first.assign(data.begin(), data.end());
    seen.has_changed = !std::ranges::equal(seen.first, data);
    ++seen.repeats;
  }
}

std::string Variety::gap() const {
  constexpr std::int64_t kTellingRepeats = 10;
  std::vector<std::string> names;
  for (const auto& [name, seen] : seen_) {
    if (!seen.has_changed && seen.repeats >= kTellingRepeats) names.push_back(name);
  }
  if (names.empty()) return "";
  return fmt::format(
      "any new value of {} (it never changed; rounds must write into a watched tensor, not replace "
      "it)",
      fmt::join(names, ", "));
}

}  // namespace lockstep
