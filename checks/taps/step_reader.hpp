#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>
#include "base/clock.hpp"
#include "checks/live/context_spec.hpp"
#include "checks/taps/step.hpp"

namespace lockstep {

/// Turns the entries of one rank's ring into steps. Taps outside any step, such as those of an
/// engine's dummy runs, are dropped.
class StepReader {
 public:
  /// `first_step` is the number of its first. Throws MachineError.
  StepReader(const std::filesystem::path& file, std::int64_t first_step);

  /// The rank then never waits for room again, and nothing more may be read.
  void abandon() const;

  /// The rank numbers its places from 0, in the order in which it names them.
  void add_place(const Place& place) { places_.push_back(&place); }

  /// Takes at most a ring of entries, and stops before one whose place it has not been told. False
  /// if there was none. Throws MachineError if any were lost.
  bool read();

  /// Those that have ended, for the caller to take.
  std::deque<RankStep>& steps() { return steps_; }
  [[nodiscard]] const std::deque<RankStep>& steps() const { return steps_; }
  /// The one that the rank is in, or null. An aside is none.
  [[nodiscard]] const RankStep* open_step() const {
    return open_ && !open_->is_aside() ? &*open_ : nullptr;
  }
  [[nodiscard]] bool waits_between_steps() const { return open_ && open_->is_aside(); }
  /// Ends either where it is.
  void cut_open_step();

  [[nodiscard]] Clock::time_point last_sign() const { return last_sign_; }
  /// Whether it is in a step, or an exception has ended its last.
  [[nodiscard]] bool has_unfinished_step() const {
    return open_step() != nullptr || !aborted_.empty();
  }
  /// Such as "was in step 7, after model.norm (output)".
  [[nodiscard]] std::string describe_last_place() const;
  [[nodiscard]] std::int64_t next_step() const { return next_step_; }
  [[nodiscard]] Whereabouts whereabouts() const;

 private:
  /// A tap of which some parts have yet to come.
  struct Unfinished {
    std::uint32_t parts_left;
    std::size_t index;  ///< In the open step.
  };

  [[nodiscard]] TapRing& ring() const { return *reinterpret_cast<TapRing*>(mapping_.get()); }
  void take(const TapEntry& entry);
  void take_mark(const Place& place);
  void take_part(const Place& place, const TapEntry& entry);

  std::shared_ptr<std::byte> mapping_;
  std::vector<const Place*> places_;
  std::uint64_t next_entry_ = 0;
  std::int64_t next_step_;
  bool has_begun_ = false;
  int depth_ = 0;  ///< A graph that holds a step can be replayed within another.
  std::optional<RankStep> open_;
  std::string aborted_;  ///< Where the last step was, if an exception ended it.
  std::map<const Place*, Unfinished> unfinished_;
  std::map<const Place*, std::vector<std::byte>> kept_;
  std::deque<RankStep> steps_;
  Clock::time_point last_sign_ = Clock::now();
};

}  // namespace lockstep
