#include "checks/taps/step_reader.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <algorithm>
#include <atomic>
#include <cstring>
#include "base/error.hpp"
#include "checks/live/ring_file.hpp"

namespace lockstep {
namespace {

/// Of a step that never ends, such as a whole decoding loop in one module.
constexpr std::size_t kMaxTapsOfStep = std::size_t{1} << 21;

std::shared_ptr<std::byte> map_tap_ring(const std::filesystem::path& path) {
  const Descriptor file(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!file.is_open()) throw MachineError(with_errno("cannot open " + path.string()));
  return map_for_writing(file, sizeof(TapRing));
}

}  // namespace

StepReader::StepReader(const std::filesystem::path& file, std::int64_t first_step)
    : mapping_(map_tap_ring(file)), next_step_(first_step) {}

void StepReader::abandon() const { std::atomic_ref(ring().taken).store(TapRing::kAbandoned); }

bool StepReader::read() {
  const std::uint64_t first = next_entry_;
  for (; next_entry_ < first + TapRing::kSlots; ++next_entry_) {
    const TapSlot slot = ring().slots[next_entry_ % TapRing::kSlots];
    // Or the compiler might read the slot again after the seal was tested.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    TapEntry entry;
    std::memcpy(static_cast<void*>(&entry), slot.words, sizeof(entry));
    if (slot.seal != slot.seal_for(next_entry_) || entry.place >= places_.size()) break;
    take(entry);
  }
  std::atomic_ref(ring().taken).store(next_entry_);
  if (std::atomic_ref(ring().was_overrun).load() != 0)
    throw MachineError("a rank waited 5 s for room in its ring of taps, and then went on without");
  if (next_entry_ == first) return false;
  last_sign_ = Clock::now();
  return true;
}

void StepReader::take(const TapEntry& entry) {
  const Place& place = *places_[entry.place];
  if (place.is_mark()) return take_mark(place);
  if (!open_) return;
  if (entry.parts > 0) return take_part(place, entry);
  std::vector<std::byte>& bytes = kept_[&place];
  bytes.resize(std::max(bytes.size(), entry.kept.offset + TapEntry::kKeptBytes));
  std::memcpy(&bytes[entry.kept.offset], entry.kept.bytes, TapEntry::kKeptBytes);
}

void StepReader::take_mark(const Place& place) {
  if (place.role < TapRole::end) {
    const bool is_aside = place.role == TapRole::begin_aside;
    has_begun_ = has_begun_ || !is_aside;
    if (depth_++ > 0 || !has_begun_) return;
    aborted_.clear();
    open_ = {.number = is_aside ? next_step_ - 1 : next_step_++,
             .taps = {{&place}},
             .is_joint = place.role != TapRole::begin,
             .has_streams = ring().gpu_uuid[0] != 0};
    return;
  }
  depth_ = std::max(depth_ - 1, 0);
  if (depth_ > 0 || !open_) return;
  open_->is_whole = place.role == TapRole::end;
  if (open_->is_whole) {
    open_->taps.push_back({&place});
  } else {
    aborted_ = describe_last_place() + ", when an exception ended it";
  }
  cut_open_step();
}

void StepReader::take_part(const Place& place, const TapEntry& entry) {
  std::vector<Tap>& taps = open_->taps;
  const auto [tap, is_new] = unfinished_.try_emplace(&place, Unfinished{entry.parts, taps.size()});
  if (is_new) {
    if (taps.size() == kMaxTapsOfStep) {
      throw MachineError(fmt::format("one call of {} has over {} taps; give --taps coarse",
                                     open_->root().module, kMaxTapsOfStep));
    }
    taps.push_back({&place, entry.part.shape});
    if (auto kept = kept_.extract(&place)) taps.back().kept = std::move(kept.mapped());
    open_->is_joint = open_->is_joint || place.is_collective();
  }
  const TapEntry::Part& part = entry.part;
  taps[tap->second.index].digest.add(
      {part.sum, part.nans, part.plus_infinities, part.minus_infinities});
  if (--tap->second.parts_left == 0) unfinished_.erase(tap);
}

void StepReader::cut_open_step() {
  if (!open_) return;
  for (const auto& [place, tap] : unfinished_) {
    open_->taps.resize(std::min(open_->taps.size(), tap.index));
    open_->is_whole = false;
  }
  steps_.push_back(std::move(*open_));
  open_.reset();
  unfinished_.clear();
  kept_.clear();
}

std::string StepReader::describe_last_place() const {
  if (!aborted_.empty()) return aborted_;
  if (waits_between_steps())
    return fmt::format("was waiting in a collective after step {}", next_step_ - 1);
  if (!open_)
    return has_begun_ ? fmt::format("had left step {}", next_step_ - 1) : "had begun no step";
  const Place& last = *open_->taps.back().place;
  if (last.is_mark()) return fmt::format("had begun step {}", open_->number);
  return fmt::format("was in step {}, {} {}", open_->number,
                     last.role == TapRole::issued ? "waiting in" : "after", last.describe());
}

Whereabouts StepReader::whereabouts() const {
  return {{ring().gpu_uuid, ring().gpu_name}, ring().is_under_mps != 0};
}

}  // namespace lockstep
