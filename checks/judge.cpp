#include "checks/judge.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "checks/equal.hpp"
#include "checks/flags.hpp"
#include "checks/oracle/compare.hpp"
#include "checks/valid.hpp"

namespace lockstep {
namespace {

void add(Findings& findings, std::optional<Finding> finding) {
  if (finding) findings.push_back(std::move(*finding));
}

bool was_sticky(const Observation& observation, int row) {
  return row < std::ssize(observation.was_sticky) && observation.was_sticky[row];
}

/// One rank's wrong output spreads, so a row's findings all take the blame of its earliest.
void share_blame(const Finding& verdict, Findings& findings) {
  for (Finding& finding : findings) {
    if (finding.row != verdict.row || finding.check == Check::done || !verdict.rank) continue;
    finding.rank = verdict.rank;
    if (finding.check == Check::equal && verdict.rank == 0) {
      std::swap(finding.expected, finding.actual);
    }
  }
}

/// Flags that the inputs call for still fail the run, but the reader should look at the inputs.
void explain_invalid_rows(const Answer& answer, const Observation& observation,
                          Findings& findings) {
  for (Finding& finding : findings) {
    if (finding.check != Check::sticky && finding.check != Check::error) continue;
    const int row = finding.row.value_or(-1);
    if (row < 0 || row >= std::ssize(answer) || was_sticky(observation, row)) continue;
    const auto& [picks, invalidity] = answer[row];
    if (!invalidity) continue;
    finding.message += fmt::format("; the input makes the row invalid at position {}, where {}",
                                   picks.size(), invalidity->reason);
    if (!finding.position) finding.position = static_cast<int>(picks.size());
    if (invalidity->column && !finding.rank) {
      finding.rank = *invalidity->column < observation.split ? 0 : 1;
      finding.message += fmt::format(" in rank {}'s shard", *finding.rank);
    }
  }
}

void consult_oracle(const Comparison& comparison, const Observation& observation,
                    Findings& findings) {
  explain_invalid_rows(comparison.answer, observation, findings);
  Findings verdicts;
  for (int row = 0; row < std::ssize(comparison.inputs.rows); ++row) {
    add(verdicts, check_row(comparison, row, was_sticky(observation, row),
                            exchange_failed(observation.pair, row)));
  }
  for (const Finding& verdict : verdicts) share_blame(verdict, findings);
  keep_earliest(findings, verdicts);
}

}  // namespace

std::set<Check> checks_that_apply(const Snapshot& snapshot) {
  std::set<Check> checks;
  for (const auto& [watch, offset] : snapshot.layout->entries()) {
    if (watch.role == Role::zero) checks.insert(check_of_flag(watch.spec.name));
    if (watch.role == Role::match || watch.role == Role::advance) checks.insert(Check::equal);
    if (watch.role == Role::advance) checks.insert(Check::advance);
  }
  if (Draft::in(snapshot)) checks.insert({Check::valid, Check::oracle});
  return checks;
}

Findings judge_round(const Oracle& oracle, const RoundInputs& inputs, std::int64_t round,
                     const std::vector<Observation>& observations) {
  const Observation& reference = observations.front();
  std::optional<Answer> answer;
  Findings all;
  for (const Observation& observation : observations) {
    Findings findings = check_flags(observation.pair);
    add(findings, check_equal(observation.pair));
    if (&observation != &reference) {
      add(findings, check_baseline(observation.pair, reference.pair, reference.variant));
    }
    if (const auto first = Draft::in(observation.pair[0])) {
      const std::array drafts{*first, *Draft::in(observation.pair[1])};
      add(findings, check_valid(drafts, inputs, oracle.vocab_size()));
      if (!answer) answer = oracle.answer(inputs);
      consult_oracle({oracle, inputs, *answer, drafts, observation.split}, observation, findings);
    }
    for (Finding& finding : findings) {
      finding.round = round;
      finding.variant = observation.variant;
    }
    keep_earliest(all, findings);
  }
  return all;
}

}  // namespace lockstep
