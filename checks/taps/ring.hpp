#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include "base/portable.hpp"
#include "checks/probe/digest.hpp"

namespace lockstep {

/// A tensor's type and shape. Further axes are folded into the last.
struct TapShape {
  static constexpr int kMaxAxes = 6;

  std::uint8_t type;  ///< A DType.
  std::uint8_t axes;
  std::uint16_t spare;
  std::uint32_t extents[kMaxAxes];

  bool operator==(const TapShape&) const = default;
};

/// One block's share of a tap, or for `--keep` a few of the tensor's bytes, which come before that.
struct TapEntry {
  static constexpr std::size_t kKeptBytes = 40;

  struct Part {
    std::uint64_t sum;
    std::uint32_t nans;
    std::uint32_t plus_infinities;
    std::uint32_t minus_infinities;
    TapShape shape;
  };
  struct Kept {
    std::uint64_t offset;
    std::byte bytes[kKeptBytes];
  };

  std::uint32_t place = 0;
  std::uint32_t parts = 0;  ///< Of the whole tap, or 0 for kept bytes.
  union {
    Kept kept{};
    Part part;
  };
};

/// An entry, and a seal that depends on all of it and on its number. A reader takes it once the
/// seal fits, so a writer needs no fence, and its stores may land in any order.
struct alignas(64) TapSlot {
  static constexpr std::size_t kWords = sizeof(TapEntry) / sizeof(std::uint64_t);

  std::uint64_t words[kWords];
  std::uint64_t seal;

  [[nodiscard]] LOCKSTEP_HD std::uint64_t seal_for(std::uint64_t number) const {
    std::uint64_t sum = mix64(number);
    for (std::size_t index = 0; index < kWords; ++index) sum += salted_mix(words[index], index);
    return sum;
  }
};
static_assert(sizeof(TapSlot) == 64);

/// A file in memory, which one rank's device writes and `exec` reads. It lasts only for a run.
struct TapRing {
  static constexpr std::uint64_t kSlots = 1 << 16;
  /// In `taken`: nobody reads any more, so nobody waits.
  static constexpr std::uint64_t kAbandoned = std::uint64_t{1} << 62;
  /// A writer that has waited so long for room overwrites what was not read, from then on.
  static constexpr std::uint64_t kPatienceNanoseconds = 5'000'000'000;

  std::uint64_t taken;        ///< Entries that the reader is done with. Only it writes this.
  std::uint64_t was_overrun;  ///< The writer sets it when its patience has ended.
  std::uint64_t is_under_mps;
  char gpu_uuid[48];
  char gpu_name[128];
  TapSlot slots[kSlots];
};

/// The writer's side of a ring, in its device's memory.
struct TapState {
  std::uint64_t next = 0;  ///< The number of the next entry.
  /// Entries below it have room. So `taken`, which is across PCIe, is read only once a lap.
  std::uint64_t room = TapRing::kSlots;
  std::uint64_t live_rows = ~std::uint64_t{0};
};

struct TappedTensor {
  const std::byte* data = nullptr;
  std::uint64_t bytes = 0;
  std::uint32_t place = 0;
  TapShape shape{};
  bool is_padded = false;  ///< Only its first TapState::live_rows count.
  bool is_kept = false;
  FloatLanes lanes;
  Digest known;  ///< That of a tensor which the device can't reach, and which has no `data` then.

  [[nodiscard]] LOCKSTEP_HD bool has_padding(std::uint64_t live_rows) const {
    return is_padded && shape.axes > 0 && live_rows < shape.extents[0];
  }

  [[nodiscard]] LOCKSTEP_HD std::uint64_t live_bytes(std::uint64_t live_rows) const {
    return has_padding(live_rows) ? bytes / shape.extents[0] * live_rows : bytes;
  }

  LOCKSTEP_HD void cut_padding(std::uint64_t live_rows) {
    if (!has_padding(live_rows)) return;
    bytes = live_bytes(live_rows);
    shape.extents[0] = static_cast<std::uint32_t>(live_rows);
  }

  [[nodiscard]] LOCKSTEP_HD TapEntry part(const Digest& digest, std::uint32_t parts) const {
    TapEntry entry{place, parts};
    entry.part = {digest.sum, digest.nans, digest.plus_infinities, digest.minus_infinities, shape};
    return entry;
  }

  [[nodiscard]] LOCKSTEP_HD TapEntry kept_from(std::uint64_t offset) const {
    TapEntry entry{place};
    entry.kept.offset = offset;
    for (std::size_t at = 0; at < TapEntry::kKeptBytes && offset + at < bytes; ++at)
      entry.kept.bytes[at] = data[offset + at];
    return entry;
  }
};

/// One launch. It travels as the kernel's arguments, so a graph keeps its own. A counter on the
/// device picks the slots, so each replay writes new ones.
struct TapJob {
  static constexpr int kMaxTensors = 4;

  TapRing* ring = nullptr;
  TapState* state = nullptr;
  std::uint64_t live_rows = 0;  ///< For the jobs that follow, unless it is 0.
  int count = 0;
  TappedTensor tensors[kMaxTensors];

  /// The entry must have room.
  LOCKSTEP_HD void write(std::uint64_t number, const TapEntry& entry) const {
    TapSlot slot;
    memcpy(slot.words, &entry, sizeof(entry));
    slot.seal = slot.seal_for(number);
    ring->slots[number % TapRing::kSlots] = slot;
  }
};

/// Enqueues a job on a stream.
using LaunchTaps = void (*)(void* stream, const TapJob& job);

/// Loads the kernels.
LaunchTaps gpu_taps();

}  // namespace lockstep
