#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <vector>
#include "checks/finding.hpp"
#include "checks/lossless/target_row.hpp"

namespace lockstep {

/// The tokens that one request got in one round.
struct Emission {
  struct Token {
    const TargetRow* row;
    std::int64_t id;
    RoundPart part;
  };

  std::optional<std::int64_t> round;
  int row = 0;
  std::uint64_t request = 0;
  std::vector<Token> tokens;
};

/// Whether it is of a check that can name a known fault.
bool has_cause(const Finding& finding);

/// The checks `support`, `lossless` and `accept-rate`, on every token that a sampler emits, in
/// order. To choose tokens by whether they were accepted would bias them.
class TokenJudge {
 public:
  /// A live engine's tokens are its users' text, so findings must not have them.
  enum class Tokens { are_named, are_private };

  explicit TokenJudge(FilterRules rules, Tokens tokens = Tokens::are_named)
      : rules_(std::move(rules)), tokens_(tokens) {}

  /// Such requests draw alike if they share noise, which can look like any of the known faults.
  void note_one_prompt() { has_one_prompt_ = true; }

  void add(const Emission& emission);
  /// One row of an accept step's output, and its drafts. `rows` has one more than those.
  void add_step(Emission emission, std::span<const TargetRow* const> rows,
                std::span<const std::int64_t> drafts, std::span<const std::int64_t> output);
  /// For what makes a token impossible to judge.
  void refuse(const Emission& emission, std::size_t position, std::string message);

  /// It may be asked at any time, and any number of times.
  [[nodiscard]] Findings findings(double false_alarm_rate) const;
  /// It has a cause only where one of the findings calls for that.
  [[nodiscard]] LosslessSummary summary(const Findings& findings = {}) const;
  /// Those that have had something to look at.
  [[nodiscard]] std::set<Check> checks_run() const;
  /// Whether any token was of a row that is not greedy.
  [[nodiscard]] bool has_sampled() const { return at_cuts_.trials > 0; }

 private:
  [[nodiscard]] std::string name(std::int64_t token) const;
  /// Once some were refused, the rest are a selection, which need not follow p.
  [[nodiscard]] bool has_every_token() const;
  [[nodiscard]] std::string known_cause() const;
  [[nodiscard]] std::optional<Finding> test_tokens(double false_alarm_rate) const;
  [[nodiscard]] std::optional<Finding> test_acceptance(double false_alarm_rate) const;
  void keep(Check check, const Emission& emission, std::size_t position, std::string message);

  FilterRules rules_;
  Tokens tokens_;
  bool has_one_prompt_ = false;
  DrawTest draws_;
  EventCount at_cuts_;
  EventCount accepted_;  ///< A trial is a row, and its hit the share of its drafts.
  OddsBySuspect odds_of_verified_;
  OddsBySuspect odds_of_bonus_;
  std::int64_t tokens_seen_ = 0;
  std::int64_t impossible_ = 0;
  std::optional<std::int64_t> last_round_;
  Findings findings_;  ///< The first of `valid` and of `support`.
};

}  // namespace lockstep
