#pragma once

#include <cstddef>
#include <cstdint>

#include "base/device.hpp"

namespace lockstep {

/// What becomes of one tensor at the end of a round.
struct RingCopy {
  std::byte* tensor = nullptr;
  std::size_t bytes = 0;
  std::size_t offset = 0;  ///< In the slot; 0 for a tensor that is not kept.
  bool poisoned = false;
};

/// Copies a round's tensors into the slot that `*count` picks, poisons them, and counts the round.
/// Every pointer is the device's.
struct RecordJob {
  const RingCopy* copies = nullptr;
  int copy_count = 0;
  std::size_t largest_copy = 0;
  std::byte* ring = nullptr;
  std::size_t slot_bytes = 0;
  std::size_t slots = 0;
  std::uint64_t* count = nullptr;
  unsigned* retired = nullptr;        ///< Blocks of this launch that have finished.
  std::uint64_t* progress = nullptr;  ///< Optional: a copy of `*count` that the host can see.
  std::uint8_t poison = 0;
};

/// Enqueues a job on the device's stream.
using Record = void (*)(Device& device, const RecordJob& job);

Record host_recorder();
/// Loads the kernel.
Record gpu_recorder();

}  // namespace lockstep
