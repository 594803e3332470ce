#pragma once

#include <array>
#include <optional>

#include "checks/finding.hpp"
#include "checks/oracle/oracle.hpp"

namespace lockstep {

/// One round of one pair, beside what it should have been.
struct Comparison {
  const Oracle& oracle;
  const RoundInputs& inputs;
  const Answer& answer;
  const std::array<Draft, 2>& drafts;
  int split;
};

/// The `oracle` check on a row at `exact`: its earliest wrong position. Up to there both ranks
/// chose the oracle's tokens, so each shard is scored from its owner's previous token. Later
/// positions say nothing about blame, because the exchange spreads one rank's error to both.
///
/// A failed exchange sets the error flag at a position that the contract leaves open, so with
/// `exchange_failed` the comparison ends there.
std::optional<Finding> check_row(const Comparison& comparison, int row, bool was_sticky,
                                 bool exchange_failed);

}  // namespace lockstep
