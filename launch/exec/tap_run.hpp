#pragma once

#include <deque>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>
#include "checks/taps/step_judge.hpp"
#include "checks/taps/tap_folder.hpp"
#include "launch/exec/live_tokens.hpp"
#include "launch/options/options.hpp"

namespace lockstep {

/// Sets this process's environment so that a command's Python processes tap themselves, and tell
/// of it in `folder`. False if this installation has no Python
/// package.
bool offer_taps(const Options& options, const std::filesystem::path& folder);

/// The `deadline` finding of a group that has been stuck for too long. An idle one never is.
std::optional<Finding> find_stuck_group(const TapGroup& group, const EngineNotes& notes,
                                        const Options& options);

/// Such as "rank 0 was in step 7, after model.norm (output); rank 1 had left step 6".
std::string describe_last_places(const TapGroup& group);

/// The taps of an engine under `exec`, from their offer to their share of the verdict. A fault of
/// ours ends the checking, and never the engine.
class TapRun {
 public:
  /// Throws UsageError for a baseline that can't be used.
  TapRun(const Options& options, const std::filesystem::path& run,
         const std::filesystem::path& scratch);

  /// Judges what is new, and says whether there was anything.
  bool look();
  /// Those that have been found since the last call.
  [[nodiscard]] Findings take_new_findings();
  [[nodiscard]] std::optional<Finding> find_hang() const;
  /// Before the engine is stopped on an interruption: whether it was well until then.
  void note_interruption();
  /// The engine has stopped.
  void finish(EngineEnding ending);

  /// Whether some process may yet take a step, however long it waits.
  [[nodiscard]] bool may_be_idle() const { return folder_.notes().has_pytorch; }
  [[nodiscard]] bool has_steps() const { return is_abandoned_ || !watched_groups().empty(); }
  /// Whether steps were compared, and every group is between two.
  [[nodiscard]] bool is_idle() const;
  /// Whether any step was compared with another rank's, or with the baseline, or enough tokens
  /// with their logits.
  [[nodiscard]] bool has_compared() const;

  /// Adds its cases, findings, gaps and notes, and writes the map of steps.
  void report(Result& result) const;
  /// What keeps a run without findings from passing, whatever else was checked.
  [[nodiscard]] std::optional<Error> error() const { return error_; }
  /// What to do if nothing was compared. It is empty if no process has used PyTorch.
  [[nodiscard]] std::string why_nothing_compared() const;
  /// To add to the message of an engine that has failed.
  [[nodiscard]] const std::string& last_places() const { return last_places_; }
  /// The arguments of an `exec` that keeps the tensors at the first finding, but for the command.
  [[nodiscard]] std::vector<std::string> arguments_to_keep() const;

 private:
  void guard(const auto& action);
  bool judge_tokens();
  [[nodiscard]] bool has_compared_steps() const;
  void require_all_checked(EngineEnding ending);
  /// A process that takes steps alone does not count beside a real group.
  [[nodiscard]] std::vector<std::size_t> groups_that_count() const;
  /// Those that may hang, or be left within a step.
  [[nodiscard]] std::vector<const TapGroup*> watched_groups() const;
  void report_files(Result& result) const;

  const Options* options_;
  TapFolder folder_;
  StepArchive archive_;
  std::deque<StepJudge> judges_;  ///< By group.
  Findings findings_;             ///< Of all groups, as they were found.
  LiveTokens tokens_;
  std::size_t group_of_tokens_ = 0;
  std::size_t findings_taken_ = 0;
  bool is_offered_ = false;
  bool is_abandoned_ = false;
  std::optional<Error> error_;
  std::string last_places_;
};

}  // namespace lockstep
