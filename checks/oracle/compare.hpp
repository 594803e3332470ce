#pragma once

#include <optional>

#include <functional>
#include <vector>
#include "base/ranks.hpp"
#include "checks/draft.hpp"
#include "checks/finding.hpp"
#include "checks/lossless/draw_test.hpp"
#include "checks/oracle/oracle.hpp"

namespace lockstep {

/// One round of one group, beside what it should have been.
struct Comparison {
  const Oracle& oracle;
  const RoundInputs& inputs;
  const Answer& answer;
  const Drafts& drafts;
  const std::optional<Split>& split;
};

/// The `oracle` check on a row at `exact`: its earliest wrong position. Up to there all ranks
/// chose the oracle's tokens, so each shard is scored from its owner's previous token. Later
/// positions say nothing about blame, because the exchange spreads one rank's error to all.
///
/// A failed exchange sets the error flag at a position that the contract leaves open, so with
/// `exchange_failed` the comparison ends there.
std::optional<Finding> check_row(const Comparison& comparison, int row, bool was_sticky,
                                 bool exchange_failed);

/// The `oracle` check on a live row at `close` or `sampled`: its earliest wrong position.
///
/// Many outputs are right there: any choice among tied scores, any q within the tolerance, and at
/// `sampled` any token. So each position is scored from the token that the ranks chose before it,
/// and the comparison ends where they part, or raise a flag. Other checks report both.
std::optional<Finding> check_row_leniently(const Oracle& oracle, const RoundInputs& inputs,
                                           const Drafts& drafts, const std::optional<Split>& split,
                                           int row);

/// The `valid` check: the earliest live position without an error flag whose outputs are not a
/// distribution over distinct real tokens and a draw from it. It needs no logits.
std::optional<Finding> check_valid(const Drafts& drafts, const RoundInputs& inputs, int vocab_size,
                                   const Promise& promise);

/// The draws of a `sampled` drafter in one round, by row and position: each token within its own q,
/// or without a support within the oracle's softmax. What other checks report is not counted.
using RoundDraws = std::vector<std::vector<Draw>>;
RoundDraws draws_in(const Oracle& oracle, const RoundInputs& inputs, const Draft& draft);

/// The `oracle` check on such draws. It may be made at any time, and any number of times.
std::optional<Finding> check_draws(const DrawCounts& draws, const Promise& promise,
                                   double false_alarm_rate);

/// Which of two equal scores comes first.
enum class Ties { lower_id, any };

/// A position at which the oracle finds some ranks' outputs wrong.
struct WrongOutputs {
  const std::vector<Pick>& picks;  ///< By rank.
  std::vector<int> wrong;
  const std::optional<Split>& split;
  Ties ties;
  /// The true scores. Null if it is no support that is wrong.
  std::function<std::vector<float>()> scores;
};

/// Says in the finding what those show of its cause.
///
/// A shard's true candidates are a head of its ranking, so ids that stray from that name their
/// shard. If all other ranks report them, its owner sent them so. If only some do, they may as
/// well have changed on their way, or after it.
void assign_blame(const WrongOutputs& outputs, Finding& finding);

}  // namespace lockstep
