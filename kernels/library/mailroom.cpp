#include "kernels/library/mailroom.hpp"

#include <fmt/format.h>

#include <map>
#include <mutex>

#include "base/error.hpp"

namespace lockstep {
namespace {

/// The inboxes of this process, by their selector's id. CUDA IPC does not work within a process.
/// A peer that finds one shares it, so either selector may be destroyed first.
class LocalInboxes {
 public:
  void add(std::uint64_t id, const std::shared_ptr<Word>& inbox) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(inboxes_, [](const auto& entry) { return entry.second.expired(); });
    inboxes_[id] = inbox;
  }

  std::shared_ptr<Word> find(std::uint64_t id) {
    const std::scoped_lock lock(mutex_);
    const auto found = inboxes_.find(id);
    return found == inboxes_.end() ? nullptr : found->second.lock();
  }

 private:
  std::mutex mutex_;
  std::map<std::uint64_t, std::weak_ptr<Word>> inboxes_;
};

LocalInboxes& local_inboxes() {
  static LocalInboxes inboxes;
  return inboxes;
}

std::shared_ptr<Word> private_box(Device& device, std::size_t bytes) {
  return std::static_pointer_cast<Word>(std::shared_ptr<void>(device.allocate(bytes)));
}

}  // namespace

Mailroom::Mailroom(SelectorSite& site, const SelectorAddress& address)
    : site_(&site), address_(address) {
  if (is_carried()) {
    inbox_ = private_box(site.device(), 2 * box_bytes());
    outbox_ = private_box(site.device(), box_bytes());
  } else {
    inbox_ = site.make_inbox(address_.id, box_bytes(), address_.inbox);
    local_inboxes().add(address_.id, inbox_);
  }
  clear();
}

void Mailroom::connect(const SelectorAddress& peer) {
  if (stage_ != Stage::alone) throw UsageError("a selector connects only once; make a new one");
  require_pair(address_, peer);
  try {
    if (!is_carried()) outbox_ = inbox_of(peer);
  } catch (const MachineError& error) {
    throw MachineError(fmt::format(
        "cannot map the peer's memory: {}; if its selector still exists, give both an `all_gather`",
        error.what()));
  }
  stage_ = Stage::connected;
}

void Mailroom::disconnect() {
  if (!is_carried()) outbox_.reset();
  stage_ = Stage::disconnected;
}

Mailboxes Mailroom::mailboxes(int batch) const {
  if (stage_ != Stage::connected) throw UsageError("the selector is not connected to its peer");
  if (!is_carried()) return {inbox_.get(), outbox_.get()};
  return {gathered() + (1 - address_.rank) * mailbox_words(batch), outbox_.get(), true};
}

void Mailroom::clear() {
  site_->device().fill(inbox_.get(), 0, (is_carried() ? 2 : 1) * box_bytes());
  if (is_carried()) site_->device().fill(outbox_.get(), 0, box_bytes());
}

std::size_t Mailroom::box_bytes() const {
  return mailbox_words(address_.largest.batch) * sizeof(Word);
}

std::shared_ptr<Word> Mailroom::inbox_of(const SelectorAddress& peer) const {
  if (peer.machine != address_.machine) throw MachineError("it is on another machine");
  // Processes of two containers can have one number, and a forked child has its parent's list.
  auto inbox = peer.process == address_.process ? local_inboxes().find(peer.id) : nullptr;
  if (inbox == nullptr) return site_->map_inbox(peer.inbox, box_bytes());
  site_->reach_inbox_of_this_process(inbox.get());
  return inbox;
}

}  // namespace lockstep
