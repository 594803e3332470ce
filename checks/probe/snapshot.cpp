#include "checks/probe/snapshot.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "base/portable.hpp"

namespace lockstep {
namespace {

constexpr std::size_t kAlignment = 16;
static_assert(sizeof(SlotHeader) == kAlignment);

Part part_for(Role role) {
  return role == Role::input      ? Part::inputs
         : role == Role::constant ? Part::constants
                                  : Part::results;
}

std::string describe_watch(const Watch& watch) {
  return fmt::format("{} {} {}{}{}", watch.spec.name,
                     watch.sharded ? "sharded" : watch.spec.describe(), name_of(watch.role),
                     watch.step == 0 ? "" : fmt::format(" step {}", watch.step),
                     watch.by_row ? " by row" : "");
}

}  // namespace

Layout::Layout(const std::vector<Watch>& watches, Part part) : bytes_(sizeof(SlotHeader)) {
  for (const Watch& watch : watches) {
    if (watch.role == Role::scratch || part_for(watch.role) != part) continue;
    entries_.push_back({watch, bytes_});
    bytes_ += round_up(watch.spec.bytes(), kAlignment);
  }
}

const Layout::Entry* Layout::find(std::string_view name) const {
  for (const Entry& entry : entries_) {
    if (entry.watch.spec.name == name) return &entry;
  }
  return nullptr;
}

std::string Layout::describe() const {
  std::vector<std::string> parts;
  parts.reserve(entries_.size());
  for (const Entry& entry : entries_) parts.push_back(describe_watch(entry.watch));
  return fmt::to_string(fmt::join(parts, "; "));
}

SlotHeader Snapshot::header() const {
  SlotHeader header{};
  std::memcpy(&header, slot.data(), sizeof(header));
  return header;
}

TensorView Snapshot::view(const Layout::Entry& entry) const {
  return {&entry.watch.spec, slot.subspan(entry.offset, entry.watch.spec.bytes())};
}

std::optional<TensorView> Snapshot::find(std::string_view name) const {
  const Layout::Entry* entry = layout->find(name);
  return entry == nullptr ? std::nullopt : std::optional(view(*entry));
}

std::size_t Snapshot::live_count(const Watch& watch) const {
  if (!watch.by_row) return watch.spec.count();
  const std::int64_t rows = watch.spec.shape[0];
  return watch.spec.count() / rows * std::clamp<std::int64_t>(header().live_rows, 0, rows);
}

}  // namespace lockstep
