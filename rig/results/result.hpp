#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <span>
#include "base/error.hpp"
#include "checks/finding.hpp"
#include "checks/lossless/draw_test.hpp"
#include "kernels/problem.hpp"
#include "ranks/drafters/claims.hpp"
#include "ranks/gpus/gpu_census.hpp"
#include "rig/plan/matrix.hpp"
#include "rig/plan/options.hpp"

namespace lockstep {

enum class Verdict { pass, fail, error, unchecked };
inline constexpr std::array<std::string_view, 4> kVerdictNames{"pass", "fail", "error",
                                                               "unchecked"};

/// In place of the verdict of a case that has none.
inline constexpr std::string_view kNotRun = "not run";

constexpr std::string_view name_of(Verdict verdict) {
  return kVerdictNames.at(static_cast<std::size_t>(verdict));
}

/// That of a case which is a group of an engine under `exec`. Its rounds are steps.
inline constexpr std::string_view kTapsWorkload = "taps";

/// That of the tokens in a file, or of an engine's.
inline constexpr std::string_view kTokensWorkload = "tokens";

struct CaseResult {
  std::string name;
  std::string workload;
  int vocab_size = 0;
  int markov_rank = 0;
  std::vector<Shape> shapes;
  std::vector<Split> splits;
  std::vector<std::string> variants;
  std::int64_t rounds = 0;          ///< That each variant was to run.
  std::int64_t rounds_checked = 0;  ///< Over all variants.
  std::optional<Verdict> verdict;   ///< Empty until the case has ended.
  double seconds = 0;
  std::optional<int> group;  ///< In a job of several.
  std::optional<LosslessSummary> lossless;

  /// Before its first round.
  static CaseResult of(const Case& one) {
    return {one.name,   one.workload, one.vocab_size, one.markov->rank, one.shapes,
            one.splits, {},           one.rounds};
  }
};

/// One group of a job that has several, or several hosts.
struct GroupResult {
  Verdict verdict = Verdict::error;
  std::vector<std::string> hosts;  ///< By rank. Empty for one that was never heard from.
  std::uint64_t seed = 0;
  std::vector<std::string> links;
  bool mps = false;
  std::int64_t rounds_checked = 0;
  std::string replay;  ///< The command that replays its first finding.
};

struct SkippedCheck {
  Check check;
  std::string reason;
};

/// What is known of a run so far: the content of result.json. It starts as an error, and only
/// conclude() can make it a pass.
struct Result {
  /// A case of `selftest` can pass by failing before its first round.
  enum class Rounds { in_every_case, may_be_none };

  Verdict verdict = Verdict::error;
  ExitCode exit_code = ExitCode::failed;
  std::string error = "the run did not finish";

  int ranks = kDefaultRanks;  ///< Of a group.
  std::string backend;        ///< Empty until one is chosen.
  std::string why_host;
  std::vector<Gpu> gpus;     ///< By rank.
  std::string interconnect;  ///< "NVLink" or "PCIe", for several GPUs of one host.
  bool mps = false;
  bool clusters = false;
  std::vector<std::string> links;
  std::vector<std::string> modes;
  std::uint64_t seed = 0;

  std::optional<Claims> drafter;  ///< Empty for an engine, and until it is loaded.

  std::vector<CaseResult> cases;
  std::vector<SkippedCase> cases_skipped;
  std::vector<Check> checks_run;
  std::vector<SkippedCheck> checks_skipped;
  std::vector<std::string> not_checked;  ///< What even a pass says nothing about.
  std::vector<std::string> notes;
  Findings findings;   ///< Earliest first.
  std::string replay;  ///< The command that replays the first finding.

  std::vector<GroupResult> groups;  ///< Empty for one group on one host.
  std::string sharing;              ///< Empty for one group.

  [[nodiscard]] std::int64_t rounds_checked() const;

  /// Whether all its cases are tapped groups of an engine.
  [[nodiscard]] bool has_only_steps() const {
    return !cases.empty() &&
           std::ranges::count(cases, kTapsWorkload, &CaseResult::workload) == std::ssize(cases);
  }

  /// Whether it has the checks of emitted tokens to account for.
  [[nodiscard]] bool has_accept_step() const;
  /// The case whose tokens speak for the run: the first that failed, or else the one with the most.
  /// The one that failed, or else that gives the bound. Null if no tokens were tested.
  [[nodiscard]] const CaseResult* case_of_tokens() const;
  /// The least version of the stored formats that can hold it.
  [[nodiscard]] int stored_version() const;

  /// Whether there is more to tell than an error.
  [[nodiscard]] bool has_ending() const { return !findings.empty() || verdict == Verdict::pass; }

  [[nodiscard]] bool has_link(LinkKind kind) const {
    return std::ranges::count(links, name_of(kind)) > 0;
  }

  /// Whether every case has passed, whatever became of the run after that.
  [[nodiscard]] bool is_clean() const;

  /// Empty for a check that is not among the skipped.
  [[nodiscard]] std::optional<std::string> why_skipped(Check check) const;

  void mark_run(Check check);
  void mark_skipped(Check check, std::string reason);

  /// Settles the verdict of a run that ended with findings, or ran to its end without any.
  void conclude(Rounds rounds = Rounds::in_every_case);
  /// Settles the verdict of a run that could not go on. Findings so far are kept.
  void abandon(ExitCode code, std::string message);
  /// Settles the verdict of a run that was asked to check nothing, and ended well.
  void leave_unchecked(std::string message);

 private:
  void account_for_checks();
};

inline constexpr const char* kResultName = "result.json";
inline constexpr std::string_view kResultSchemaName = "lockstep.result/";
inline constexpr int kResultSchemaVersion = 2;
inline constexpr std::size_t kMaxResultBytes = std::size_t{64} << 20;

/// The text of result.json, as docs/reference/formats.md describes it.
std::string to_json(const Result& result);

/// Reads what to_json() of this build or an earlier one wrote.
Result result_from_json(std::string_view text);

/// Whether the text is a result of any version.
bool is_result_json(std::string_view text);

/// Groups that soak different seeds run the same cases, so the job's result names each like
/// "model-b4-d5/seed=3".
inline constexpr std::string_view kSeedMark = "/seed=";

/// The job's result, from the settled results of its groups. It passes only if each of them does.
/// `hosts` is by MPI rank.
Result merge_results(std::span<const Result> by_group, std::span<const std::string> hosts,
                     Sharing sharing);

/// What a job's result has of one group: its verdict, setting, cases, findings and notes.
Result part_of_group(Result job, int group);

/// One baseline from the texts of groups that shared the cases, in the order of the job's result.
/// Empty if a group has no text, or lacks one of its cases.
std::string merge_baselines(std::span<const std::string> by_group, const Result& merged);

}  // namespace lockstep
