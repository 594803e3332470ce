#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>
#include "checks/lossless/draw_test.hpp"
#include "checks/lossless/suspect_row.hpp"

namespace lockstep {

/// The tokens that every right sampler may draw from a row. A token's key is q over p, or 0 without
/// a q.
Outcomes sure_outcomes(const Ranking& ranking, const Cut& cut, std::span<const float> q = {});
/// Empty for a token that is not among them.
std::optional<TokenShare> share_among(const Outcomes& sure, std::int64_t token);

/// What one token of a row says of its sampler.
struct Weighing {
  bool is_possible = false;
  /// Empty for a token that is impossible, greedy or at a cut. Given that a token is not at a cut,
  /// it follows the same distribution wherever the cut fell.
  std::optional<TokenShare> share;
  std::optional<OddsBySuspect> odds;  ///< Of the suspects without memory, if the token is likely.
};

/// p at one position. It remembers its likely tokens, so a pool's rows soon cost a look-up. Only
/// one thread may use it at a time.
class TargetRow {
 public:
  /// The logits are valid. It keeps nothing that it is given.
  TargetRow(std::span<const float> logits, const SamplingSettings& settings,
            const FilterRules& rules, const DraftRow& draft = {});
  TargetRow(const TargetRow&) = delete;
  TargetRow& operator=(const TargetRow&) = delete;
  ~TargetRow() = default;

  [[nodiscard]] std::int64_t vocab_size() const { return std::ssize(logits_); }
  [[nodiscard]] bool is_greedy() const { return !ranking_; }
  /// The token is within the vocabulary. The result is good until the next call.
  [[nodiscard]] const Weighing& weigh(std::int64_t token, RoundPart part) const;
  /// Adds what it says of every suspect, and returns the round with it. The row is not greedy.
  [[nodiscard]] RoundSoFar add_odds(std::int64_t token, const Weighing& weighing,
                                    const RoundSoFar& so_far, OddsBySuspect& sums) const;
  /// Such as "has probability 0 at temperature 1, top-k 20 (it is number 23 in its row)".
  [[nodiscard]] std::string why_impossible(std::int64_t token) const;

  /// The least and the greatest chance that a token is at a cut.
  [[nodiscard]] std::pair<double, double> chance_at_cut() const { return chance_at_cut_; }
  /// The least chance that the standard rule accepts a draft.
  [[nodiscard]] double acceptance() const { return acceptance_; }

 private:
  [[nodiscard]] std::optional<TokenShare> share_of(std::int64_t token) const;

  std::vector<float> logits_;
  SamplingSettings settings_;
  float best_;
  std::optional<Ranking> ranking_;
  Cut cut_;
  Outcomes sure_;
  std::optional<SuspectRow> suspects_;
  std::pair<double, double> chance_at_cut_;
  double acceptance_ = 0;
  /// Bonus tokens last.
  mutable std::array<std::unordered_map<std::int64_t, Weighing>, 2> weighed_;
  mutable Weighing unlikely_;
  mutable int passes_ = 0;
  mutable std::vector<TokenShare> shares_;
  mutable std::vector<std::uint32_t> share_by_id_;
};

}  // namespace lockstep
