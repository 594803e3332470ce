#include "checks/probe/snapshot.hpp"

#include <fmt/format.h>

#include <cstring>

#include "base/portable.hpp"

namespace lockstep {
namespace {

constexpr std::size_t kAlignment = 16;

}  // namespace

Layout::Layout(const std::vector<Watch>& watches) : bytes_(kAlignment) {
  for (const Watch& watch : watches) {
    if (watch.role == Role::scratch) continue;
    entries_.push_back({watch, bytes_});
    bytes_ += round_up(watch.spec.bytes(), kAlignment);
  }
}

std::string Layout::describe() const {
  std::vector<std::string> parts;
  parts.reserve(entries_.size());
  for (const auto& [watch, offset] : entries_) {
    parts.push_back(fmt::format("{} {} role {} step {}", watch.spec.name, watch.spec.describe(),
                                static_cast<int>(watch.role), watch.step));
  }
  return fmt::to_string(fmt::join(parts, "; "));
}

std::uint64_t Snapshot::sequence() const {
  std::uint64_t sequence = 0;
  std::memcpy(&sequence, slot.data(), sizeof(sequence));
  return sequence;
}

TensorView Snapshot::view(const Layout::Entry& entry) const {
  return {&entry.watch.spec, slot.subspan(entry.offset, entry.watch.spec.bytes())};
}

std::optional<TensorView> Snapshot::find(std::string_view name) const {
  for (const Layout::Entry& entry : layout->entries()) {
    if (entry.watch.spec.name == name) return view(entry);
  }
  return std::nullopt;
}

}  // namespace lockstep
