#include "checks/probe/probe.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include <atomic>
#include <span>
#include "base/error.hpp"
#include "checks/probe/record.hpp"

namespace lockstep {
namespace {

std::size_t slice_bytes_of(const Watch& watch) {
  return watch.digested ? watch.digested->bytes() / (watch.spec.count() / watch.spec.shape.back())
                        : 0;
}

/// Makes the first `bytes` of what a slot keeps of a tensor in host memory.
void keep_on_host(const RingCopy& copy, const std::byte* tensor, std::byte* kept,
                  std::size_t bytes) {
  if (copy.slice_bytes == 0) return void(std::memcpy(kept, tensor, bytes));
  for (unsigned piece = 0; piece < bytes / sizeof(std::uint64_t); ++piece) {
    const std::uint64_t digest = copy.digest(tensor, piece);
    std::memcpy(kept + piece * sizeof(digest), &digest, sizeof(digest));
  }
}

std::vector<RingCopy> plan_copies(const std::vector<Watch>& watches, const PublishedRings& rings) {
  const Layout results(watches);
  const Layout inputs(watches, Part::inputs);
  if (results.entries().empty()) throw UsageError("the drafter names no tensor to check");
  std::vector<RingCopy> copies;
  for (const Watch& watch : watches) {
    if (watch.role == Role::constant) continue;
    const std::size_t bytes = watch.spec.bytes();
    RingCopy& copy = copies.emplace_back(RingCopy{
        .tensor = static_cast<std::byte*>(watch.data),
        .bytes = bytes,
        .row_bytes = watch.by_row ? bytes / static_cast<std::size_t>(watch.spec.shape[0]) : 0,
        .poisoned = watch.rewritten,
        .watch = static_cast<std::size_t>(&watch - watches.data()),
        .slice_bytes = slice_bytes_of(watch)});
    if (watch.role == Role::scratch) continue;
    const bool is_input = watch.role == Role::input;
    copy.kept = is_input ? rings.inputs : rings.results;
    if (copy.kept.data != nullptr) {
      copy.kept.data += (is_input ? inputs : results).find(watch.spec.name)->offset;
    }
  }
  return copies;
}

}  // namespace

std::size_t ProbeOptions::slot_bytes() const {
  std::size_t bytes = 0;
  for (const auto& watches : contexts) bytes = std::max(bytes, Layout(watches).bytes());
  return bytes;
}

Probe::Probe(Device& device, Record recorder, const ProbeOptions& options)
    : device_(&device),
      record_(recorder),
      options_(options),
      layouts_(options.contexts.begin(), options.contexts.end()),
      slot_bytes_(options.slot_bytes()),
      ring_(device, options.published ? 0 : options.slots * slot_bytes_),
      count_(device, 1),
      retired_(device, 1) {
  const PublishedRings rings =
      options.published.value_or(PublishedRings{{ring_.data(), slot_bytes_, options.slots}});
  for (const auto& watches : options.contexts) {
    for (const Watch& watch : watches) require_reachable(device, watch);
    const auto copies = plan_copies(watches, rings);
    RecordJob& job =
        jobs_.emplace_back(RecordJob{.copies = copies_.emplace_back(device, copies).data(),
                                     .copy_count = static_cast<int>(copies.size()),
                                     .ring = rings.results,
                                     .live_rows = options.live_rows,
                                     .count = count_.data(),
                                     .retired = retired_.data(),
                                     .progress = options.progress,
                                     .published = options.published.has_value(),
                                     .poison = poison_of(options.rank)});
    for (const RingCopy& copy : copies) {
      job.most_blocks = std::max(job.most_blocks, copy.blocks());
      job.all_blocks += copy.blocks();
    }
  }
  reset();
}

void Probe::reset() {
  ring_.clear();
  count_.clear();
  for (const auto& watches : options_.contexts) {
    for (const Watch& watch : watches) {
      if (watch.rewritten) device_->fill(watch.data, poison_of(options_.rank), watch.spec.bytes());
    }
  }
}

std::vector<std::byte> Probe::collect(std::uint64_t first, std::size_t count) const {
  std::vector<std::byte> slots(count * slot_bytes_);
  for (std::size_t done = 0; done < count;) {
    const std::size_t slot = (first + done) % options_.slots;
    const std::size_t run = std::min(count - done, options_.slots - slot);
    device_->download(&slots[done * slot_bytes_], ring_.data() + slot * slot_bytes_,
                      run * slot_bytes_);
    done += run;
  }
  return slots;
}

std::vector<std::byte> Probe::peek(std::size_t context) const {
  std::vector<std::byte> slot(slot_bytes_);
  download_slot(*device_, layout(context), slot);
  return slot;
}

void require_reachable(const Device& device, const Watch& watch) {
  const auto* data = static_cast<const std::byte*>(watch.data);
  const std::size_t bytes = watch.source().bytes();
  if (bytes == 0 ||
      (data != nullptr && device.can_reach(data) && device.can_reach(data + bytes - 1)))
    return;
  throw UsageError(fmt::format("'{}' is not in the memory of the {}, or is smaller than {}",
                               watch.source().name, device.stream() == nullptr ? "host" : "GPU",
                               watch.source().describe()));
}

void download_slot(Device& device, const Layout& layout, std::span<std::byte> slot) {
  const SlotHeader header{0, SlotHeader::kAllRows};
  std::memcpy(slot.data(), &header, sizeof(header));
  for (const auto& [watch, offset] : layout.entries()) {
    std::vector<std::byte> tensor(watch.source().bytes());
    device.download(tensor.data(), watch.data, tensor.size());
    keep_on_host({.slice_bytes = slice_bytes_of(watch)}, tensor.data(), &slot[offset],
                 watch.spec.bytes());
  }
}

Record host_recorder() {
  return [](void* /*stream*/, const RecordJob& job) {
    const std::uint64_t round = *job.count;
    const SlotHeader header = job.next_header();
    // A reader must not see these stores before it sees that the round before is over.
    std::atomic_thread_fence(std::memory_order_release);
    for (const RingCopy& copy : std::span(job.copies, job.copy_count)) {
      std::byte* tensor = job.tensor_of(copy);
      if (copy.kept.data != nullptr) {
        const std::size_t live = copy.live_bytes(header.live_rows);
        keep_on_host(copy, tensor, copy.kept.slot(round), live);
        std::memset(copy.kept.slot(round) + live, 0, copy.bytes - live);
      }
      if (copy.poisoned) std::memset(tensor, job.poison, copy.bytes);
    }
    std::memcpy(job.ring.slot(round), &header, sizeof(header));
    *job.count = header.sequence;
    if (job.progress != nullptr) __atomic_store_n(job.progress, header.sequence, __ATOMIC_RELEASE);
  };
}

}  // namespace lockstep
