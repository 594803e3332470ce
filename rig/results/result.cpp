#include "rig/results/result.hpp"

#include <algorithm>
#include <tuple>
#include <utility>
#include "rig/workloads/workload.hpp"

namespace lockstep {

std::int64_t Result::rounds_checked() const {
  std::int64_t rounds = 0;
  for (const CaseResult& one : cases) rounds += one.rounds_checked;
  return rounds;
}

bool Result::is_clean() const {
  const auto has_passed = [](const CaseResult& one) { return one.verdict == Verdict::pass; };
  return findings.empty() && !cases.empty() && std::ranges::all_of(cases, has_passed);
}

bool Result::has_accept_step() const {
  return (drafter && drafter->verifier) ||
         (!checks_run.empty() && checks_run.back() >= Check::support) ||
         why_skipped(Check::lossless);
}

const CaseResult* Result::case_of_tokens() const {
  const auto worth = [](const CaseResult& one) {
    const bool gives_bound = std::ranges::any_of(all_workloads(), [&one](const Workload& known) {
      return known.gives_bound && known.name == one.workload;
    });
    return std::tuple(one.lossless.has_value(), one.verdict == Verdict::fail, gives_bound,
                      one.lossless.value_or(LosslessSummary()).tokens);
  };
  const auto best = std::ranges::max_element(cases, {}, worth);
  return best == cases.end() || !best->lossless ? nullptr : &*best;
}

int Result::stored_version() const {
  return has_accept_step() || (drafter && !drafter->promise.is_plain()) ? 2 : version_for(ranks);
}

std::optional<std::string> Result::why_skipped(Check check) const {
  const auto found = std::ranges::find(checks_skipped, check, &SkippedCheck::check);
  if (found == checks_skipped.end()) return std::nullopt;
  return found->reason;
}

void Result::mark_run(Check check) {
  const auto place = std::ranges::lower_bound(checks_run, check);
  if (place == checks_run.end() || *place != check) checks_run.insert(place, check);
  std::erase_if(checks_skipped, [check](const auto& skipped) { return skipped.check == check; });
}

void Result::mark_skipped(Check check, std::string reason) {
  if (std::ranges::binary_search(checks_run, check) || why_skipped(check)) return;
  checks_skipped.push_back({check, std::move(reason)});
}

void Result::conclude(Rounds rounds) {
  const bool complete =
      !cases.empty() && std::ranges::all_of(cases, [rounds](const CaseResult& one) {
        return one.verdict == Verdict::pass &&
               (one.rounds_checked > 0 || rounds == Rounds::may_be_none);
      });
  if (findings.empty() && !complete) return abandon(ExitCode::failed, "not every case was checked");
  verdict = findings.empty() ? Verdict::pass : Verdict::fail;
  exit_code = findings.empty() ? ExitCode::passed : ExitCode::failed;
  error.clear();
  account_for_checks();
}

void Result::abandon(ExitCode code, std::string message) {
  verdict = Verdict::error;
  exit_code = code;
  error = std::move(message);
  for (CaseResult& one : cases) {
    if (!one.verdict && one.rounds_checked > 0) one.verdict = Verdict::error;
  }
  account_for_checks();
}

void Result::leave_unchecked(std::string message) {
  verdict = Verdict::unchecked;
  exit_code = ExitCode::passed;
  error.clear();
  notes.push_back(std::move(message));
}

void Result::account_for_checks() {
  for (const CheckInfo& info : has_accept_step() ? kChecks : kUsualChecks)
    mark_skipped(info.check, "the run ended before it");
}

}  // namespace lockstep
