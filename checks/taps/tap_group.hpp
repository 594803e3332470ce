#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>
#include "checks/taps/step_reader.hpp"

namespace lockstep {

/// How an engine's command came to its end.
enum class EngineEnding { succeeded, interrupted, failed };

/// How a group is known.
enum class GroupSource {
  declared,  ///< By an engine, or by a model's weights.
  given,     ///< The user vouches for it, so its steps need no collective to be joint.
  guessed,   ///< From a collective.
};
inline constexpr std::array<std::string_view, 3> kGroupSourceNames{"declared", "given", "guessed"};

/// The ranks of one tensor-parallel group. It lines up their steps as they come in.
class TapGroup {
 public:
  using Judge = std::function<void(const GroupStep&)>;

  /// `ranks` are the engine's numbers, in order.
  TapGroup(std::string name, std::vector<int> ranks, GroupSource source);

  /// The reader must outlive the group. False for a rank that is not of it, or has one already.
  bool admit(int rank, StepReader& reader);

  /// Gives the judge each step that all ranks have left. Throws MachineError if the others have got
  /// too far ahead of some rank.
  void line_up(const Judge& judge);
  /// Gives it all that is left, as far as the ranks came. The result is the `advance` finding of
  /// ranks that left a command after different steps.
  std::optional<Finding> finish(EngineEnding ending, const Judge& judge);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::vector<int>& ranks() const { return ranks_; }
  /// By rank. It is null for one that has not tapped anything.
  [[nodiscard]] const std::vector<StepReader*>& readers() const { return readers_; }
  [[nodiscard]] std::vector<int> absent_ranks() const;
  /// Whether no rank is in a step, and none is behind another.
  [[nodiscard]] bool is_idle() const;
  /// An idle group may, as while one rank saves a file. So that is never reason to end it.
  [[nodiscard]] bool waits_between_steps() const;
  /// Since any rank's latest tap.
  [[nodiscard]] Seconds silence() const;
  /// Steps that only some ranks took, or took on inputs of their own.
  [[nodiscard]] std::int64_t unshared_steps() const { return unshared_steps_; }
  /// Whether a step has spoken against the guess. None is judged from then on.
  [[nodiscard]] bool may_be_data_parallel() const { return may_be_data_parallel_; }

 private:
  [[nodiscard]] bool have_same_step_first() const;
  /// False if it must wait for more of some rank's steps.
  bool drop_unshared_steps(bool is_final);
  [[nodiscard]] RankStep take_first_step(StepReader& reader) const;
  void judge_first(const Judge& judge);
  [[nodiscard]] bool has_shared_inputs(const GroupStep& step);
  void limit_backlog();

  std::string name_;
  std::vector<int> ranks_;
  std::vector<StepReader*> readers_;
  GroupSource source_;
  bool has_had_joint_step_ = false;
  bool may_be_data_parallel_ = false;
  std::map<const Place*, std::set<std::uint64_t>> shared_inputs_;  ///< By outermost module.
  std::int64_t unshared_steps_ = 0;
};

/// Drops a rank's oldest steps that are its own affair, if it holds too many. It returns how many,
/// or nothing if there are still too many.
std::optional<std::int64_t> trim_backlog(std::deque<RankStep>& steps);

}  // namespace lockstep
