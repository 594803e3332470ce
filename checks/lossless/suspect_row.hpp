#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>
#include "base/ranks.hpp"
#include "checks/lossless/overlap.hpp"
#include "checks/lossless/ranking.hpp"
#include "checks/lossless/suspects.hpp"

namespace lockstep {

/// What is known of a position besides the target's logits. Any of it may be empty.
struct DraftRow {
  std::span<const float> probs;   ///< They need not add up to 1.
  std::span<const float> logits;  ///< Before the temperature.
  Split split;                    ///< Of the ranks' shards.
};

/// What a position's round has accepted before it.
struct RoundSoFar {
  bool is_bonus = false;    ///< If so, it has no draft.
  double block_weight = 1;  ///< The block rule's w.
  double least_ratio = 1;   ///< Of p over q.
};

struct SuspectRange {
  std::size_t first;
  std::size_t end;
};

inline constexpr SuspectRange kAllSuspects{0, kSuspects};
/// Those that depend on the round's earlier tokens, and the others.
inline constexpr SuspectRange kSuspectsWithMemory{index_of(Suspect::one_uniform), kSuspects};
inline constexpr SuspectRange kSuspectsWithoutMemory{0, kSuspectsWithMemory.first};

/// What each suspect would draw from, at one sampled position.
class SuspectRow {
 public:
  /// The ranking must outlive it.
  SuspectRow(std::span<const float> logits, const SamplingSettings& settings,
             const FilterRules& rules, const Ranking& ranking, const DraftRow& draft);

  [[nodiscard]] double chance(Suspect suspect, std::size_t token, const RoundSoFar& so_far) const;
  void add_odds(std::size_t token, const RoundSoFar& so_far, SuspectRange suspects,
                OddsBySuspect& sums) const;
  /// After this token was accepted.
  [[nodiscard]] RoundSoFar follow(std::size_t token, const RoundSoFar& so_far) const;

 private:
  /// The chances of the best of p, and of the best of q.
  using Predictions = std::array<double, 2>;

  void take_draft(const DraftRow& draft, double temperature);
  [[nodiscard]] Predictions predict(Suspect suspect, const RoundSoFar& so_far) const;
  [[nodiscard]] double p(std::size_t id) const { return ranking_->chance(id, cut_.most); }
  [[nodiscard]] double chance_of_column(std::size_t column, bool has_draft) const;
  [[nodiscard]] double chance_with_draft(Suspect suspect, std::size_t token,
                                         const RoundSoFar& so_far) const;

  const Ranking* ranking_;
  Cut cut_;
  std::array<std::size_t, kSuspects> kept_by_{};
  Ranking untempered_;
  std::size_t kept_untempered_;
  Split split_;
  std::array<std::vector<std::size_t>, 2> best_of_p_and_q_;
  /// At the start of a round, and for a bonus token.
  std::array<std::array<Predictions, kSuspects>, 2> predictions_{};
  std::optional<Overlap> overlap_;
  double acceptance_of_best_ = 0;
  std::vector<double> rounded_q_;
  double rejection_when_rounded_ = 0;
};

}  // namespace lockstep
