#include "checks/judge.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "checks/equal.hpp"
#include "checks/flags.hpp"
#include "checks/oracle/compare.hpp"

namespace lockstep {
namespace {

void add(Findings& findings, std::optional<Finding> finding) {
  if (finding) findings.push_back(std::move(*finding));
}

bool was_sticky(const Observation& observation, int row) {
  return std::ranges::any_of(observation.before,
                             [row](const History& history) { return history.is_sticky(row); });
}

/// `expected` was the value of the largest camp, or in a pair that of rank 0.
void correct_expectation(const Finding& verdict, Finding& equal) {
  const bool is_same_place = verdict.position == equal.position && verdict.tensor == equal.tensor;
  if (equal.camps.empty() ? verdict.rank != 0 : !is_same_place || verdict.expected != equal.actual)
    return;
  std::swap(equal.expected, equal.actual);
  if (equal.blame == Blame::differs) equal.message += "; but the oracle finds the majority wrong";
}

/// One rank's wrong output spreads, so a row's findings all take the blame of its earliest. The
/// oracle outranks a majority even where it names nobody, if it finds the odd rank right.
void share_blame(const Finding& verdict, Findings& findings) {
  for (Finding& finding : findings) {
    if (finding.row != verdict.row || finding.check == Check::done) continue;
    if (finding.check == Check::equal) {
      // An error that all ranks shared does not explain why they part elsewhere.
      if (verdict.cleared.empty() && verdict.position != finding.position) continue;
      correct_expectation(verdict, finding);
    }
    const bool is_cleared =
        finding.blame == Blame::differs && std::ranges::count(verdict.cleared, finding.rank) > 0;
    if (!verdict.rank && !is_cleared) continue;
    finding.rank = verdict.rank;
    finding.blame = verdict.blame;
    finding.sender = verdict.sender;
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
    if (invalidity->column && !finding.rank && observation.split) {
      finding.rank = observation.split->owner_of(*invalidity->column);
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
                            exchange_failed(observation.ranks, row)));
  }
  add_verdicts(verdicts, findings);
}

/// Below `exact` there is no one answer, so each rank's own choices are followed.
void consult_lenient_oracle(const Oracle& oracle, const RoundInputs& inputs, const Drafts& drafts,
                            const std::optional<Split>& split, Findings& findings) {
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

/// Empty unless the snapshots hold the contract's outputs.
Drafts drafts_in(const Snapshots& ranks, const Promise& promise) {
  Drafts drafts;
  for (const Snapshot& snapshot : ranks) {
    if (auto draft = Draft::in(snapshot, promise)) drafts.push_back(*draft);
  }
  return drafts;
}

/// Gives the first finding that has a position all outputs there.
void attach_outputs(const Oracle& oracle, const RecordedRound& round,
                    const std::optional<Answer>& answer, Findings& findings) {
  const auto finding =
      std::ranges::find_if(findings, [](const Finding& one) { return one.row && one.position; });
  if (finding == findings.end()) return;
  const Observation& observation =
      *std::ranges::find(round.variants, finding->variant, &Observation::variant);
  const Drafts drafts = drafts_in(observation.ranks, oracle.promise());
  const int row = *finding->row;
  const int position = *finding->position;
  if (drafts.empty() || row >= drafts.front().rows() || position >= drafts.front().depth()) return;

  DisputedPicks& outputs = finding->outputs.emplace(DisputedPicks{picks_at(drafts, row, position)});
  if (answer) {
    outputs.oracle = expected_pick(*answer, row, position, was_sticky(observation, row),
                                   oracle.promise().support);
  } else if (oracle.promise().level != PromiseLevel::agree && oracle.promise().is_plain()) {
    outputs.oracle = lenient_pick(oracle, *round.inputs, drafts.front(), row, position);
  }
}

/// The earlier variant of a round whose outputs this one must have too, or null.
const Observation* baseline_for(const RecordedRound& round, const Observation& observation,
                                const Oracle* oracle) {
  if (oracle == nullptr || !oracle->promise().deterministic) return nullptr;
  for (const Observation& earlier : std::span(round.variants.data(), &observation)) {
    // Another split may break ties, or round, in another way.
    if (oracle->promise().level == PromiseLevel::exact || earlier.split == observation.split)
      return &earlier;
  }
  return nullptr;
}

}  // namespace

Findings Judge::judge(std::span<RecordedRound> rounds, const ForEach& for_each) {
  for (RecordedRound& round : rounds) follow(round);
  std::vector<Findings> by_round(rounds.size());
  std::vector<std::vector<RoundDraws>> draws(rounds.size());
  for_each(rounds.size(), [&](std::size_t index) {
    by_round[index] = check(rounds[index]);
    draws[index] = find_draws(rounds[index]);
  });
  Findings findings;
  for (std::size_t index = 0; index < rounds.size(); ++index) {
    keep_earliest(findings, by_round[index]);
    count_draws(rounds[index], draws[index]);
  }
  return findings;
}

Findings Judge::judge(RecordedRound round) {
  follow(round);
  count_draws(round, find_draws(round));
  return check(round);
}

/// The part that must go round by round. It is cheap.
void Judge::follow(RecordedRound& round) {
  histories_.resize(round.variants.size());
  for (std::size_t which = 0; which < round.variants.size(); ++which) {
    Observation& observation = round.variants[which];
    if (observation.before.empty()) {
      std::vector<History>& histories = histories_[which];
      histories.resize(observation.ranks.size());
      observation.before = histories;
      for (std::size_t rank = 0; rank < histories.size(); ++rank)
        histories[rank].remember(observation.ranks[rank]);
    }
    count_checks(round, observation);
  }
}

/// Empty unless the promise is `sampled`.
std::vector<RoundDraws> Judge::find_draws(const RecordedRound& round) const {
  if (!has_oracle_for(round)) return {};
  const Promise& promise = oracle_->promise();
  if (promise.level != PromiseLevel::sampled || (!promise.has_support() && !round.oracle_is_due))
    return {};
  std::vector<RoundDraws> by_variant;
  by_variant.reserve(round.variants.size());
  for (const Observation& observation : round.variants) {
    const Draft draft = Draft::in(observation.ranks.front(), promise).value();
    by_variant.push_back(draws_in(*oracle_, *round.inputs, draft));
  }
  return by_variant;
}

void Judge::count_draws(const RecordedRound& round, std::span<const RoundDraws> by_variant) {
  for (std::size_t which = 0; which < by_variant.size(); ++which) {
    // Each rank's judge begins with another round, so their seeds differ.
    DrawTest& test = which < draws_.size() ? draws_[which] : draws_.emplace_back(round.number);
    const Snapshot& snapshot = round.variants[which].ranks.front();
    // The drafter may draw before it rounds q.
    test.counts().allow_rounding(2 * Draft::in(snapshot, oracle_->promise()).value().q_rounding());
    for (std::size_t row = 0; row < by_variant[which].size(); ++row)
      test.add(row, by_variant[which][row]);
  }
}

void Judge::count_checks(const RecordedRound& round, const Observation& observation) {
  for (const auto& [watch, offset] : observation.ranks.front().layout->entries()) {
    const bool must_match = watch.role == Role::match || watch.role == Role::advance;
    if (must_match && observation.ranks.size() > 1) checks_run_.insert(Check::equal);
    if (watch.role == Role::zero) checks_run_.insert(check_of_flag(watch.spec.name));
    if (watch.role == Role::advance && observation.before.front().past_of(watch) != nullptr)
      checks_run_.insert(Check::advance);
  }
  if (baseline_for(round, observation, oracle_) != nullptr) checks_run_.insert(Check::baseline);
  if (!has_oracle_for(round) || round.inputs->live_rows == 0) return;
  checks_run_.insert(Check::valid);
  if (round.oracle_is_due) checks_run_.insert(Check::oracle);
}

bool Judge::has_oracle_for(const RecordedRound& round) const {
  return oracle_ != nullptr && oracle_->promise().level != PromiseLevel::agree && round.inputs &&
         Draft::in(round.variants.front().ranks.front(), oracle_->promise());
}

Findings Judge::check(const RecordedRound& round) const {
  std::optional<Answer> answer;  // The oracle gives it once, for all variants.
  Findings all;
  for (const Observation& observation : round.variants) {
    const Snapshots& ranks = observation.ranks;
    Findings findings = check_flags(ranks);
    add(findings, check_equal(ranks));
    if (const Observation* reference = baseline_for(round, observation, oracle_))
      add(findings, check_baseline(ranks, reference->ranks, reference->variant));

    if (has_oracle_for(round)) {
      const RoundInputs& inputs = *round.inputs;
      const Drafts drafts = drafts_in(ranks, oracle_->promise());
      add(findings, check_valid(drafts, inputs, oracle_->vocab_size(), oracle_->promise()));
      const bool consults = round.oracle_is_due || !findings.empty();
      if (consults && oracle_->promise().level == PromiseLevel::exact) {
        if (!answer) answer = oracle_->answer(inputs, round.claims);
        consult_oracle({*oracle_, inputs, *answer, drafts, observation.split}, observation,
                       findings);
      } else if (consults) {
        consult_lenient_oracle(*oracle_, inputs, drafts, observation.split, findings);
      }
    }
    add(findings, check_advance(ranks, observation.before, round.number));

    for (Finding& finding : findings) {
      finding.round = round.number;
      finding.variant = observation.variant;
    }
    keep_earliest(all, findings);
  }
  if (oracle_ != nullptr && round.inputs) attach_outputs(*oracle_, round, answer, all);
  return all;
}

}  // namespace lockstep
