#pragma once

// An event's two forms: packed into words, which is quick, and later a line of JSON.

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/events/word_ring.hpp"
#include "lockstep/events.h"

namespace lockstep {

inline constexpr std::string_view kEventsSchemaName = "lockstep.events/";
inline constexpr int kEventsSchemaVersion = 1;

/// In the order of lockstep_mark.
inline constexpr std::array<std::string_view, 7> kMarkNames{"INSTANT", "BEGIN", "END",    "FAIL",
                                                            "SPAN",    "SEND",  "RECEIVE"};

/// An event as a record, on the stack.
class PackedEvent {
 public:
  /// The stage and time stand in for the event's own. Metadata that does not fit is left out, and
  /// marked so.
  PackedEvent(const lockstep_event& event, const char* stage, std::int64_t time_ns,
              std::int32_t thread) noexcept;

  [[nodiscard]] WordRing::Record record() const { return std::span(words_).first(size_); }

 private:
  std::size_t size_ = 0;
  std::array<std::uint64_t, WordRing::kMaxRecordWords> words_;
};

/// What all the events of one recording have in common.
struct EventSource {
  std::string run_id;
  int rank = -1;
  int pid = 0;
};

/// Turns one source's records into lines.
class EventLines {
 public:
  explicit EventLines(const EventSource& source);

  /// False, with nothing added, for words that are no event.
  bool append(std::string& out, WordRing::Record record) const;

  /// How every line of this run begins.
  [[nodiscard]] const std::string& opening() const { return opening_; }

 private:
  std::string opening_;
  std::string process_;
};

}  // namespace lockstep
