#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <cstddef>
#include <span>
#include "base/tensor.hpp"
#include "checks/draft.hpp"

namespace lockstep {

enum class Check {
  sticky,
  error,
  done,
  equal,
  advance,
  valid,
  oracle,
  inputs,
  link,
  deadline,
  quiet,
  baseline,
  support,
  lossless,
  accept_rate,
};

struct CheckInfo {
  Check check;
  std::string_view name;
  std::string_view fails_when;
};

/// In the order of Check.
inline constexpr std::array<CheckInfo, 15> kChecks{{
    {Check::sticky, "sticky", "a row's sticky flag is set"},
    {Check::error, "error", "a position's error flag is set"},
    {Check::done, "done", "a row's count of retired blocks is not back at 0"},
    {Check::equal, "equal", "epoch, ids, q or tokens differ between the ranks in any bit"},
    {Check::advance, "advance", "an epoch did not rise by its step, or a round left no record"},
    {Check::valid, "valid",
     "outputs are no draw from a distribution, or no drafts and a token; or a tap has a NaN"},
    {Check::oracle, "oracle", "a rank's output is not what the contract gives"},
    {Check::inputs, "inputs", "the ranks have different options, builds, shapes or input files"},
    {Check::link, "link", "data sent through the link before the run did not arrive whole"},
    {Check::deadline, "deadline", "a rank hung or vanished"},
    {Check::quiet, "quiet", "a round allocated, loaded, synchronised, or escaped the capture"},
    {Check::baseline, "baseline",
     "outputs differ between modes, links or splits, or from a recorded run"},
    {Check::support, "support", "an emitted token has probability 0, or is no argmax if greedy"},
    {Check::lossless, "lossless", "the emitted tokens do not follow the target's distribution"},
    {Check::accept_rate, "accept-rate", "fewer drafts are accepted than the standard rule accepts"},
}};

/// Those that every run accounts for. Only a run that has an accept step speaks of the others.
inline constexpr std::span<const CheckInfo> kUsualChecks(kChecks.data(),
                                                         static_cast<std::size_t>(Check::support));

constexpr std::string_view name_of(Check check) {
  return kChecks.at(static_cast<std::size_t>(check)).name;
}

constexpr std::optional<Check> check_named(std::string_view name) {
  for (const CheckInfo& info : kChecks) {
    if (info.name == name) return info.check;
  }
  return std::nullopt;
}

/// What stood at a finding's row and position.
struct DisputedPicks {
  std::vector<Pick> ranks;
  std::optional<Pick> oracle;  ///< Empty where the scores are invalid.
};

/// What is known of the rank that a finding names.
enum class Blame {
  differs,  ///< It is alone against a majority, which may be wrong.
  wrong,    ///< The oracle finds only its output wrong, which a message to it may have caused.
  at_fault,
  awaited,  ///< Its message never came. It may have been sent.
};
inline constexpr std::array<std::string_view, 4> kBlameNames{"differs", "wrong", "at-fault",
                                                             "awaited"};

/// One of a job's groups. Its rank R is the MPI rank index * size + R.
struct GroupInJob {
  int index = 0;
  int size = 0;

  bool operator==(const GroupInJob&) const = default;
};

/// A check that failed. A string that does not apply is empty.
struct Finding {
  Check check = Check::error;
  std::string message;
  std::string case_name;
  std::string variant;      ///< The link, mode and split under which the case ran.
  std::optional<int> rank;  ///< The one that stands out, if any does. `blame` says how.
  std::optional<std::int64_t> round;
  std::optional<int> row;
  std::optional<int> position;
  std::string tensor;
  std::string expected;
  std::string actual;
  std::optional<DisputedPicks> outputs;  ///< For the first of a round that has a position.
  std::optional<GroupInJob> group;       ///< In a job of several.
  Blame blame = Blame::at_fault;
  std::optional<int> sender;  ///< Whose candidates are wrong in the output of `rank` alone.
  /// The ranks that hold the same value, where three or more are compared. The largest is first.
  std::vector<std::vector<int>> camps;
  std::vector<int> cleared;  ///< The ranks that the oracle finds right there. It is not stored.
};

using Findings = std::vector<Finding>;

/// A finding about one element of a tensor whose leading axes are row and position.
Finding finding_at(Check check, const TensorSpec& tensor, std::size_t index);

/// Orders the findings of one case. What is known of a whole row comes after its positions.
bool is_earlier(const Finding& left, const Finding& right);

/// Adds findings of one case, and keeps only each check's earliest, in order. One fault fails
/// every later round too, and only the first of those tells where it began.
void keep_earliest(Findings& kept, const Findings& more);

/// Such as "round 7, row 2, position 0, rank 1 at fault". Empty if none of those is known.
std::string describe_place(const Finding& finding);

/// For a person: those of the first case among them, and any hang, under headings that say where.
std::string describe_findings(const Findings& findings);

std::string to_json(const Findings& findings);
Findings findings_from_json(std::string_view text);

}  // namespace lockstep
