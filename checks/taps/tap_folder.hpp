#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>
#include "base/json.hpp"
#include "checks/taps/tap_group.hpp"

namespace lockstep {

/// A file in the folder with some of one step's tokens. Its sender sends only a few until it is
/// removed.
struct SentTokens {
  std::filesystem::path file;
  int rank = 0;
  std::int64_t step = 0;
  std::int64_t left_out = 0;  ///< Steps of requests since the last file, for want of room.
};

/// What the processes of an engine have said of themselves.
struct EngineNotes {
  bool has_pytorch = false;
  bool has_crashed = false;
  std::string engine;  ///< Such as "vLLM 0.32.0". It is empty for a plain program.
  std::set<std::string> gaps;
  std::set<std::string> ignored;     ///< The patterns of `--ignore` that name some module.
  std::set<std::int64_t> compiling;  ///< The processes that are.
  /// Of the tokens' test, by what they had.
  std::map<std::string, std::int64_t> requests_left_out;
};

/// The folder in memory through which an engine's processes reach `exec`. They append lines of JSON
/// to one file, which name their rings, the places in those, and their groups.
class TapFolder {
 public:
  static constexpr const char* kVariable = "LOCKSTEP_TAPS";

  explicit TapFolder(std::filesystem::path path);

  /// Takes in what is new, and says whether any ring had something. Throws MachineError if a
  /// process has had to stop tapping.
  bool read();
  /// No step is read from now on, and no rank waits for that.
  void abandon();

  [[nodiscard]] const EngineNotes& notes() const { return notes_; }
  /// The oldest that has not been taken.
  [[nodiscard]] std::optional<SentTokens> take_tokens();
  /// More are only ever added at the end.
  [[nodiscard]] std::deque<TapGroup>& groups() { return groups_; }
  [[nodiscard]] const std::deque<TapGroup>& groups() const { return groups_; }
  /// Ranks that have come to a collective, and learn their group only at their step's end. It is
  /// null if there are none.
  [[nodiscard]] const TapGroup* undecided() const { return undecided_ ? &*undecided_ : nullptr; }
  /// The most steps that any rank has taken which is of no group.
  [[nodiscard]] std::int64_t steps_without_group() const;

 private:
  /// A process has a ring for each device on which it takes steps.
  struct Ring {
    std::string job;  ///< What its process group shares, and the kind of device.
    int rank = 0;
    StepReader reader;
    bool has_group = false;
  };

  void take_note(const Json& note);
  void add_group(const Json& note);
  void admit_rings();
  void find_undecided();

  std::filesystem::path path_;
  std::ifstream file_;
  std::string unfinished_line_;
  bool is_abandoned_ = false;
  EngineNotes notes_;
  std::deque<SentTokens> tokens_;
  std::set<Place> places_;
  std::map<std::string, Ring> rings_;
  std::deque<TapGroup> groups_;
  std::optional<TapGroup> undecided_;
  std::vector<std::string> jobs_;  ///< By group.
};

}  // namespace lockstep
