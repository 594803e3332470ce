#include "checks/lossless/suspect_row.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include "base/bf16.hpp"

namespace lockstep {
namespace {

SamplingSettings at_temperature_one(SamplingSettings settings) {
  settings.temperature = 1;
  return settings;
}

double rounded_to_bf16(double value) { return widen(to_bf16(static_cast<float>(value))); }

void normalise(std::vector<double>& weights) {
  const double total = std::reduce(weights.begin(), weights.end());
  for (double& weight : weights) weight /= total;
}

/// Until a draft has had less p than q, the faults that remember the round change nothing.
bool recalls_a_draft(Suspect suspect, const RoundSoFar& so_far) {
  return index_of(suspect) >= kSuspectsWithMemory.first && so_far.least_ratio < 1;
}

/// As PyTorch gives it for logits in bf16: it rounds their quotients, and then the result.
std::vector<double> softmax_in_bf16(std::span<const float> logits, double temperature) {
  const double best = rounded_to_bf16(std::ranges::max(logits) / temperature);
  std::vector<double> q(logits.size());
  std::ranges::transform(logits, q.begin(), [&](float logit) {
    return std::exp(rounded_to_bf16(logit / temperature) - best);
  });
  normalise(q);
  std::ranges::transform(q, q.begin(), rounded_to_bf16);
  normalise(q);
  return q;
}

std::vector<std::size_t> ids_of_best(std::span<const float> values) {
  std::vector<std::size_t> ids;
  const float best = std::ranges::max(values);
  for (std::size_t id = 0; id < values.size(); ++id) {
    if (values[id] == best) ids.push_back(id);
  }
  return ids;
}

}  // namespace

SuspectRow::SuspectRow(std::span<const float> logits, const SamplingSettings& settings,
                       const FilterRules& rules, const Ranking& ranking, const DraftRow& draft)
    : ranking_(&ranking),
      cut_(ranking.cut(rules)),
      untempered_(settings.temperature == 1 ? ranking
                                            : Ranking(logits, at_temperature_one(settings))),
      kept_untempered_(untempered_.cut(rules).most),
      split_(draft.split),
      best_of_p_and_q_{ids_of_best(logits)} {
  for (std::size_t suspect = 0; suspect < kSuspects; ++suspect) {
    const auto order = filters_of(static_cast<Suspect>(suspect), rules.order);
    kept_by_.at(suspect) = order ? ranking.cut({*order, rules.ties}).most : cut_.most;
  }
  if (cut_.most < kept_by_[index_of(Suspect::no_top_p)])
    kept_by_[index_of(Suspect::short_top_p)] = std::max<std::size_t>(cut_.least - 1, 1);
  if (!draft.probs.empty()) take_draft(draft, settings.temperature);
  for (std::size_t suspect = 0; suspect < kSuspects; ++suspect) {
    for (const bool is_bonus : {false, true})
      predictions_.at(is_bonus ? 1 : 0).at(suspect) =
          predict(static_cast<Suspect>(suspect), {is_bonus});
  }
}

void SuspectRow::take_draft(const DraftRow& draft, double temperature) {
  std::vector<double> target(ranking_->size());
  for (std::size_t id = 0; id < target.size(); ++id) target[id] = p(id);
  std::vector<double> q(draft.probs.begin(), draft.probs.end());
  normalise(q);
  const Overlap& overlap = overlap_.emplace(std::move(target), std::move(q));

  const std::vector<std::size_t>& best = best_of_p_and_q_[1] = ids_of_best(draft.probs);
  for (const std::size_t id : best)
    acceptance_of_best_ += overlap.acceptance(id) / static_cast<double>(best.size());
  if (draft.logits.empty() || overlap.q(best.front()) == 1) return;
  rounded_q_ = softmax_in_bf16(draft.logits, temperature);
  for (std::size_t id = 0; id < rounded_q_.size(); ++id)
    rejection_when_rounded_ += rounded_q_[id] * (1 - overlap.acceptance(id));
}

double SuspectRow::chance(Suspect suspect, std::size_t token, const RoundSoFar& so_far) const {
  const bool has_draft =
      overlap_ && !so_far.is_bonus &&
      (index_of(suspect) < kSuspectsWithoutMemory.end || recalls_a_draft(suspect, so_far));
  switch (suspect) {
    case Suspect::no_temperature:
      return untempered_.chance(token, kept_untempered_);
    case Suspect::no_settings:
      return untempered_.chance(token, untempered_.all_places());
    case Suspect::greedy:
      return ranking_->weight(token) == 1 ? 1 / static_cast<double>(best_of_p_and_q_[0].size()) : 0;
    case Suspect::place_for_id:
      return chance_of_column(token, has_draft);
    default:
      return suspect >= Suspect::recover_from_p && has_draft
                 ? chance_with_draft(suspect, token, so_far)
                 : ranking_->chance(token, kept_by_[index_of(suspect)]);
  }
}

/// Only the last token of a round is drawn, and so is taken from a shard.
double SuspectRow::chance_of_column(std::size_t column, bool has_draft) const {
  double chance = has_draft ? std::min(p(column), overlap_->q(column)) : 0;
  for (int rank = 0; rank < split_.ranks(); ++rank) {
    const std::size_t id = split_.first(rank) + column;
    if (std::cmp_less(id, split_.end(rank, static_cast<int>(ranking_->size()))))
      chance += has_draft ? overlap_->rejection() * overlap_->residual(id) : p(id);
  }
  return chance;
}

/// Each is the chance that the token is accepted, and that it is drawn after a rejection.
double SuspectRow::chance_with_draft(Suspect suspect, std::size_t token,
                                     const RoundSoFar& so_far) const {
  const Overlap& overlap = *overlap_;
  const double q = overlap.q(token);
  const double accepted = std::min(p(token), q);
  const double residual = overlap.residual(token);
  const std::vector<std::size_t>& best = best_of_p_and_q_[1];
  switch (suspect) {
    case Suspect::recover_from_p:
      return accepted + overlap.rejection() * p(token);
    case Suspect::soft_q: {
      const double drafted =
          q == overlap.q(best.front()) ? 1 / static_cast<double>(best.size()) : 0;
      return drafted * overlap.acceptance(token) + (1 - acceptance_of_best_) * residual;
    }
    case Suspect::accept_all:
      return q;
    case Suspect::rounded_q:
      if (rounded_q_.empty()) return p(token);
      return rounded_q_[token] * overlap.acceptance(token) + rejection_when_rounded_ * residual;
    case Suspect::shared_noise:
      return accepted + overlap.rejection() * overlap.residual_on_same_noise(token);
    case Suspect::one_uniform: {
      // The number is known to be below the least ratio so far.
      const double factor = 1 / so_far.least_ratio;
      const double rejection = std::max(1 - factor + overlap.excess(factor), 0.0);
      return std::min(factor * p(token), q) + rejection * residual;
    }
    default: {
      const double weight = so_far.block_weight;
      return (std::min(weight * p(token), q) + overlap.excess(weight) * residual) / weight;
    }
  }
}

SuspectRow::Predictions SuspectRow::predict(Suspect suspect, const RoundSoFar& so_far) const {
  Predictions predictions{};
  for (std::size_t event = 0; event < predictions.size(); ++event) {
    for (const std::size_t id : best_of_p_and_q_[event])
      predictions[event] += chance(suspect, id, so_far);
  }
  return predictions;
}

void SuspectRow::add_odds(std::size_t token, const RoundSoFar& so_far, SuspectRange suspects,
                          OddsBySuspect& sums) const {
  // Odds must be taken against the greatest chance that a right sampler may give the token. Where
  // much is at the cut, that would count against every suspect, so such a row is left out.
  constexpr double kLittleAtCut = 1e-3;
  constexpr double kNextToImpossible = 1e-15;
  constexpr double kLeastDivisor = 1e-300;  // The odds must stay finite.
  const bool is_clear = ranking_->mass(cut_.sure) > (1 - kLittleAtCut) * ranking_->mass(cut_.most);
  const bool is_possible = ranking_->is_within(token, cut_.most);
  if (is_possible && !is_clear) return;
  const double greatest =
      is_possible ? ranking_->weight(token) / ranking_->mass(cut_.least) : kNextToImpossible;
  const double scale = 1 / std::max(greatest, kLeastDivisor);
  Predictions hits{};
  for (std::size_t event = 0; event < hits.size(); ++event)
    hits[event] = std::ranges::binary_search(best_of_p_and_q_[event], token) ? 1 : 0;

  for (std::size_t index = suspects.first; index < suspects.end; ++index) {
    const auto suspect = static_cast<Suspect>(index);
    Odds& odds = sums[index];
    if (const double ratio = chance(suspect, token, so_far) * scale; std::abs(ratio - 1) > 1e-12) {
      odds.always += std::log(ratio);
      odds.half_the_time += std::log((1 + ratio) / 2);
      odds.misplaced += ratio > 1 ? 1 - 1 / ratio : 0;
    }
    if (!is_clear) continue;
    const Predictions predicted = recalls_a_draft(suspect, so_far)
                                      ? predict(suspect, so_far)
                                      : predictions_[so_far.is_bonus ? 1 : 0][index];
    for (std::size_t event = 0; event < predicted.size(); ++event) {
      odds.surplus[event] += hits[event] - predicted[event];
      odds.variance[event] += std::max(predicted[event] * (1 - predicted[event]), 0.0);
    }
  }
}

RoundSoFar SuspectRow::follow(std::size_t token, const RoundSoFar& so_far) const {
  constexpr double kLeast = 1e-6;  // Below it, the rounding of a sum would outweigh the sum.
  if (!overlap_ || overlap_->q(token) == 0) return {};
  const double ratio = p(token) / overlap_->q(token);
  return {.block_weight = std::clamp(so_far.block_weight * ratio, kLeast, 1.0),
          .least_ratio = std::clamp(ratio, kLeast, so_far.least_ratio)};
}

}  // namespace lockstep
