#include <cstring>
#include <span>

#include "checks/probe/record.hpp"

namespace lockstep {

Record host_recorder() {
  return [](Device& /*device*/, const RecordJob& job) {
    std::byte* slot = job.ring + *job.count % job.slots * job.slot_bytes;
    for (const RingCopy& copy : std::span(job.copies, job.copy_count)) {
      if (copy.offset != 0) std::memcpy(slot + copy.offset, copy.tensor, copy.bytes);
      if (copy.poisoned) std::memset(copy.tensor, job.poison, copy.bytes);
    }
    const std::uint64_t count = ++*job.count;
    std::memcpy(slot, &count, sizeof(count));
    if (job.progress != nullptr) __atomic_store_n(job.progress, count, __ATOMIC_RELAXED);
  };
}

}  // namespace lockstep
