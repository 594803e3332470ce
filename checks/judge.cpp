#include "checks/judge.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "checks/equal.hpp"
#include "checks/flags.hpp"
#include "checks/oracle/compare.hpp"
#include "checks/oracle/lenient.hpp"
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

/// Adds the oracle's findings, of which a row has at most one.
void add_verdicts(const Findings& verdicts, Findings& findings) {
  for (const Finding& verdict : verdicts) share_blame(verdict, findings);
  keep_earliest(findings, verdicts);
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
    if (invalidity->column && !finding.rank && observation.split != 0) {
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
  add_verdicts(verdicts, findings);
}

/// Below `exact` there is no one answer, so each rank's own choices are followed.
void consult_lenient_oracle(const Oracle& oracle, const RoundInputs& inputs,
                            const std::array<Draft, 2>& drafts, int split, Findings& findings) {
  Findings verdicts;
  for (int row = 0; row < inputs.live_rows; ++row) {
    add(verdicts, check_row_leniently(oracle, inputs, drafts, split, row));
  }
  add_verdicts(verdicts, findings);
}

/// Below `exact` the oracle goes on from rank 0's token, since its own may differ with good reason.
std::optional<Pick> lenient_pick(const Oracle& oracle, const RoundInputs& inputs,
                                 const Draft& draft, int row, int position) {
  if (row >= inputs.live_rows || find_invalidity(inputs.rows[row], oracle.vocab_size()))
    return std::nullopt;
  const std::int64_t previous =
      position == 0 ? inputs.rows[row].anchor : draft.at(row, position - 1).token;
  if (previous < 0 || previous >= oracle.vocab_size()) return std::nullopt;
  const std::vector<float> scores = oracle.scorer().scores(inputs, row, position, previous);
  if (find_invalidity(scores)) return std::nullopt;
  return pick_from(scores, inputs.rows[row].temperature, draw_at(inputs, row, position),
                   oracle.promise());
}

void attach_outputs(const Oracle& oracle, const RoundInputs& inputs,
                    const std::optional<Answer>& answer, const Observation& observation,
                    Finding& finding) {
  const auto first = Draft::in(observation.pair[0]);
  const int row = *finding.row;
  const int position = *finding.position;
  if (!first || row >= first->rows() || position >= first->depth()) return;
  DisputedPicks& outputs = finding.outputs.emplace(
      DisputedPicks{{first->at(row, position), Draft::in(observation.pair[1])->at(row, position)}});
  if (answer) {
    outputs.oracle = expected_pick(*answer, row, position, was_sticky(observation, row),
                                   oracle.promise().support);
  } else if (oracle.promise().level != PromiseLevel::agree) {
    outputs.oracle = lenient_pick(oracle, inputs, *first, row, position);
  }
}

}  // namespace

const Observation* baseline_for(const std::vector<Observation>& observations, std::size_t index,
                                const Promise& promise) {
  if (!promise.deterministic) return nullptr;
  for (const Observation& earlier : std::span(observations).first(index)) {
    // Another split may break ties, or round, in another way.
    if (promise.level == PromiseLevel::exact || earlier.split == observations[index].split)
      return &earlier;
  }
  return nullptr;
}

Findings judge_roles(const SnapshotPair& pair) {
  Findings findings = check_flags(pair);
  add(findings, check_equal(pair));
  return findings;
}

std::set<Check> checks_that_apply(const Snapshot& snapshot, const Promise& promise) {
  std::set<Check> checks;
  for (const auto& [watch, offset] : snapshot.layout->entries()) {
    if (watch.role == Role::zero) checks.insert(check_of_flag(watch.spec.name));
    if (watch.role == Role::match || watch.role == Role::advance) checks.insert(Check::equal);
    if (watch.role == Role::advance) checks.insert(Check::advance);
  }
  if (promise.level != PromiseLevel::agree && Draft::in(snapshot))
    checks.insert({Check::valid, Check::oracle});
  return checks;
}

Findings judge_round(const Oracle& oracle, const RoundInputs& inputs, std::int64_t round,
                     const std::vector<Observation>& observations,
                     const Consultation& consultation) {
  const Promise& promise = oracle.promise();
  std::optional<Answer> answer;
  Findings all;
  for (std::size_t index = 0; index < observations.size(); ++index) {
    const Observation& observation = observations[index];
    Findings findings = judge_roles(observation.pair);
    if (const Observation* reference = baseline_for(observations, index, promise)) {
      add(findings, check_baseline(observation.pair, reference->pair, reference->variant));
    }
    if (const auto first = Draft::in(observation.pair[0]);
        first && promise.level != PromiseLevel::agree) {
      const std::array drafts{*first, *Draft::in(observation.pair[1])};
      add(findings, check_valid(drafts, inputs, oracle.vocab_size(), promise));
      const bool consults = consultation.is_due || !findings.empty();
      if (consults && promise.level == PromiseLevel::exact) {
        if (!answer) answer = oracle.answer(inputs, consultation.claims);
        consult_oracle({oracle, inputs, *answer, drafts, observation.split}, observation, findings);
      } else if (consults) {
        consult_lenient_oracle(oracle, inputs, drafts, observation.split, findings);
      }
    }
    for (Finding& finding : findings) {
      finding.round = round;
      finding.variant = observation.variant;
    }
    keep_earliest(all, findings);
  }
  const auto placed = std::ranges::find_if(
      all, [](const Finding& finding) { return finding.row && finding.position; });
  if (placed != all.end()) {
    attach_outputs(oracle, inputs, answer,
                   *std::ranges::find(observations, placed->variant, &Observation::variant),
                   *placed);
  }
  return all;
}

}  // namespace lockstep
