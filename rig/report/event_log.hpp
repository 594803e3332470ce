#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "lockstep/events.h"

namespace lockstep::report {

using Nanos = std::int64_t;
/// With these limits no sum of a time, an offset and a duration overflows.
inline constexpr Nanos kLatestTime = 4'000'000'000'000'000'000;
inline constexpr Nanos kLongestTime = 100'000'000'000'000'000;

inline constexpr int kNoRank = -1;
inline constexpr std::int64_t kNoRound = -1;

/// A string's number in its Names. 0 is the empty string.
using Name = std::uint32_t;

class Names {
 public:
  Names() { add(""); }
  Names(Names&&) noexcept = default;
  Names& operator=(Names&&) noexcept = default;

  Name add(std::string_view text);
  [[nodiscard]] std::optional<Name> find(std::string_view text) const;
  [[nodiscard]] const std::string& operator[](Name name) const { return texts_[name]; }
  [[nodiscard]] std::size_t size() const { return texts_.size(); }

 private:
  std::deque<std::string> texts_;  ///< They never move, so the keys below can point into them.
  std::unordered_map<std::string_view, Name> names_;
};

/// One item of an event's metadata.
struct Field {
  enum class Kind : std::uint8_t { integer, text, json };

  Name key = 0;
  Kind kind = Kind::integer;
  std::int64_t value = 0;  ///< A Name, unless it is an integer.
};

struct Event {
  Nanos time = 0;
  Nanos elapsed = 0;
  std::int64_t round = kNoRound;  ///< From the metadata, as is `variant`.
  std::int64_t thread = 0;
  Name run = 0;
  Name request = 0;
  Name stage = 0;
  Name name = 0;
  Name variant = 0;
  int rank = kNoRank;
  int pid = 0;
  lockstep_mark mark = LOCKSTEP_MARK_INSTANT;
  std::uint32_t first_field = 0;
  std::uint32_t field_count = 0;

  /// Ranks on two hosts may have the same pid.
  [[nodiscard]] std::pair<int, int> process() const { return {rank, pid}; }
};

/// Events, with the strings and metadata that they refer to.
struct EventLog {
  Names names;
  std::vector<Field> fields;
  std::vector<Event> events;

  [[nodiscard]] bool is(const Event& event, std::string_view stage, std::string_view name) const {
    return names[event.stage] == stage && names[event.name] == name;
  }

  [[nodiscard]] std::span<const Field> metadata(const Event& event) const {
    return std::span(fields).subspan(event.first_field, event.field_count);
  }
  /// 0 if the metadata has no such integer.
  [[nodiscard]] std::int64_t integer(const Event& event, std::string_view key) const;
  /// Empty if the metadata has no such key.
  [[nodiscard]] std::string text(const Event& event, std::string_view key) const;
  [[nodiscard]] std::string text(const Field& field) const;
};

/// What reading a folder found besides the run's events.
struct ReadSummary {
  std::int64_t files = 0;
  std::int64_t torn_lines = 0;  ///< Also those that are whole, but no event.
  std::string first_torn_line;  ///< Such as "events_rank_7.jsonl, line 3".
  std::int64_t recovered = 0;   ///< From buffers.
  std::vector<std::string> bad_buffers;
  std::string run_id;
  std::vector<std::string> other_runs;  ///< Newest first.
  std::int64_t other_events = 0;
  bool result_is_anothers = false;  ///< The supervisor that wrote it ended another run.
};

/// The events of one run, or of the newest if `run_id` is empty, in no order. No file is changed.
/// Throws UsageError for an unknown run, a later schema, or a file that can't be read.
EventLog read_events(const std::filesystem::path& folder, const std::string& run_id,
                     ReadSummary& summary);

}  // namespace lockstep::report
