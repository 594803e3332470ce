#include "checks/probe/probe.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace lockstep {
namespace {

/// As an id, a probability or a flag, each is plainly wrong.
std::uint8_t poison_of(int rank) { return rank == 0 ? 0xA5 : 0x5A; }

std::size_t largest_slot(const std::vector<Layout>& layouts) {
  return std::ranges::max(layouts, {}, &Layout::bytes).bytes();
}

std::vector<RingCopy> plan_copies(const std::vector<Watch>& watches, const Layout& layout) {
  if (layout.entries().empty()) throw UsageError("the drafter names no tensor to check");
  std::vector<RingCopy> copies;
  auto entry = layout.entries().begin();
  for (const Watch& watch : watches) {
    const std::size_t offset = watch.role == Role::scratch ? 0 : entry++->offset;
    copies.push_back(
        {static_cast<std::byte*>(watch.data), watch.spec.bytes(), offset, watch.rewritten});
  }
  return copies;
}

}  // namespace

Probe::Probe(Device& device, Record recorder, const ProbeOptions& options)
    : device_(&device),
      record_(recorder),
      options_(options),
      layouts_(options.contexts.begin(), options.contexts.end()),
      slot_bytes_(largest_slot(layouts_)),
      ring_(device, options.slots * slot_bytes_),
      count_(device, 1),
      retired_(device, 1) {
  for (std::size_t context = 0; context < layouts_.size(); ++context) {
    const auto copies = plan_copies(options.contexts[context], layouts_[context]);
    jobs_.push_back({.copies = copies_.emplace_back(device, copies).data(),
                     .copy_count = static_cast<int>(copies.size()),
                     .largest_copy = std::ranges::max(copies, {}, &RingCopy::bytes).bytes,
                     .ring = ring_.data(),
                     .slot_bytes = slot_bytes_,
                     .slots = options.slots,
                     .count = count_.data(),
                     .retired = retired_.data(),
                     .progress = options.progress,
                     .poison = poison_of(options.rank)});
  }
  reset();
}

void Probe::record(std::size_t context) { record_(*device_, jobs_.at(context)); }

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
  for (const auto& [watch, offset] : layout(context).entries()) {
    device_->download(slot.data() + offset, watch.data, watch.spec.bytes());
  }
  return slot;
}

}  // namespace lockstep
