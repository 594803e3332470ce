#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/portable.hpp"
#include "checks/probe/digest.hpp"

namespace lockstep {

/// What a rewritten tensor holds between rounds. As an id, a probability or a flag, each is plainly
/// wrong, and no two ranks have the same.
constexpr std::uint8_t poison_of(int rank) { return (rank % 2 == 0 ? 0xA5 : 0x5A) + rank / 2; }

/// How a slot begins.
struct SlotHeader {
  static constexpr std::int64_t kAllRows = 0x7FFFFFFF;

  std::uint64_t sequence;  ///< The number of rounds recorded up to and including this one.
  std::int64_t live_rows;
};

/// Slots in device memory, of which round r has r % slots.
struct Ring {
  std::byte* data = nullptr;
  std::size_t slot_bytes = 0;
  std::size_t slots = 1;

  [[nodiscard]] LOCKSTEP_HD std::byte* slot(std::uint64_t round) const {
    return data + round % slots * slot_bytes;
  }
};

/// What becomes of one tensor at the end of a round.
struct RingCopy {
  static constexpr std::size_t kPieceBytes = 16 << 10;

  std::byte* tensor = nullptr;
  std::size_t bytes = 0;      ///< Of what is kept.
  std::size_t row_bytes = 0;  ///< 0 unless only its live rows are kept.
  Ring kept;                  ///< From the tensor's place in slot 0. Null for one that is not kept.
  bool poisoned = false;
  std::size_t watch = 0;  ///< Its place among the context's tensors.
  /// 0 unless digests are kept. The tensor is then slices of this size, each cut into pieces.
  std::size_t slice_bytes = 0;

  /// Every `stride`th word's part in the digest of a piece.
  [[nodiscard]] LOCKSTEP_HD std::uint64_t digest(const std::byte* data, unsigned piece,
                                                 unsigned first = 0, unsigned stride = 1) const {
    const auto pieces = static_cast<unsigned>(divide_up(slice_bytes, +kPieceBytes));
    const std::size_t in_slice = piece % pieces * kPieceBytes;
    return digest_words(data + piece / pieces * slice_bytes + in_slice,
                        std::min(+kPieceBytes, slice_bytes - in_slice), {}, first, stride)
        .sum;
  }

  /// Those that it keeps busy on a GPU.
  [[nodiscard]] LOCKSTEP_HD unsigned blocks() const {
    constexpr std::size_t kBlockBytes = 16 << 10;
    constexpr std::size_t kMostBlocks = 256;
    return static_cast<unsigned>(std::clamp<std::size_t>(
        bytes / (slice_bytes == 0 ? kBlockBytes : sizeof(std::uint64_t)), 1, +kMostBlocks));
  }

  /// The bytes to copy. The rest are recorded as zeros.
  [[nodiscard]] LOCKSTEP_HD std::size_t live_bytes(std::int64_t live_rows) const {
    const std::size_t live = live_rows < 0 ? 0 : live_rows * row_bytes;
    return row_bytes == 0 || live > bytes ? bytes : live;
  }
};

/// Copies a round's tensors into the slots that `*count` picks, poisons them, and counts the
/// round. Every pointer is the device's.
struct RecordJob {
  static constexpr std::size_t kMaxGiven = 64;

  const RingCopy* copies = nullptr;
  int copy_count = 0;
  unsigned most_blocks = 0;  ///< Of any copy.
  unsigned all_blocks = 0;
  Ring ring;                                ///< It gets the header.
  const std::int32_t* live_rows = nullptr;  ///< Optional.
  std::uint64_t* count = nullptr;
  unsigned* retired = nullptr;        ///< Blocks of this launch that have finished.
  std::uint64_t* progress = nullptr;  ///< Optional: a copy of `*count` that the host can see.
  bool published = false;  ///< The host may read a slot as soon as `*progress` has passed it.
  std::uint8_t poison = 0;
  /// By RingCopy::watch: where a tensor is in this round, or null for its usual place. They travel
  /// as the kernel's arguments, so nothing is uploaded, and a graph keeps its own.
  std::byte* given[kMaxGiven] = {};

  [[nodiscard]] LOCKSTEP_HD std::byte* tensor_of(const RingCopy& copy) const {
    return copy.watch < kMaxGiven && given[copy.watch] != nullptr ? given[copy.watch] : copy.tensor;
  }

  [[nodiscard]] LOCKSTEP_HD SlotHeader next_header() const {
    return {*count + 1, live_rows == nullptr ? SlotHeader::kAllRows : *live_rows};
  }
};

/// Enqueues a job on a stream.
using Record = void (*)(void* stream, const RecordJob& job);

Record host_recorder();
/// Loads the kernel.
Record gpu_recorder();

}  // namespace lockstep
