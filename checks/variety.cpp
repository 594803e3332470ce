#include "checks/variety.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace lockstep {

void Variety::add(const Snapshot& snapshot) {
  for (const Layout::Entry& entry : snapshot.layout->entries()) {
    if (entry.watch.role != Role::match) continue;
    Seen& seen = seen_[entry.watch.spec.name];
    if (seen.has_changed) continue;
    const auto data = snapshot.view(entry).data;
    const auto [first, is_new] =
        seen.first_by_size.try_emplace(data.size(), data.begin(), data.end());
    if (is_new) continue;
    seen.has_changed = !std::ranges::equal(first->second, data);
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
