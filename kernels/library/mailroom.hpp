#pragma once

#include <memory>

#include "kernels/library/address.hpp"

namespace lockstep {

/// A selector's mailboxes in an engine: an inbox that the peer maps, or buffers for the engine's
/// all-gather. They are zero before anyone has the address, so connecting needs no barrier.
class Mailroom {
 public:
  /// Completes the address. The site must outlive it.
  Mailroom(SelectorSite& site, const SelectorAddress& address);

  [[nodiscard]] const SelectorAddress& address() const { return address_; }

  void connect(const SelectorAddress& peer);
  void disconnect();

  /// Throws a UsageError unless it is connected.
  [[nodiscard]] Mailboxes mailboxes(int batch) const;
  /// Where both ranks' outboxes go, if the mail is carried.
  [[nodiscard]] Word* gathered() const { return inbox_.get(); }

  void clear();

 private:
  enum class Stage { alone, connected, disconnected };

  [[nodiscard]] bool is_carried() const { return address_.is_carried != 0; }
  [[nodiscard]] std::size_t box_bytes() const;
  [[nodiscard]] std::shared_ptr<Word> inbox_of(const SelectorAddress& peer) const;

  SelectorSite* site_;
  SelectorAddress address_;
  Stage stage_ = Stage::alone;
  std::shared_ptr<Word> inbox_;
  std::shared_ptr<Word> outbox_;
};

}  // namespace lockstep
