#include "checks/lossless/target_row.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <numeric>
#include "base/number.hpp"

namespace lockstep {
namespace {

/// Empty if several share the best value.
std::optional<std::ptrdiff_t> only_argmax(std::span<const float> values) {
  const auto best = std::ranges::max_element(values);
  if (best == values.end() || std::ranges::count(values, *best) > 1) return std::nullopt;
  return best - values.begin();
}

}  // namespace

Outcomes sure_outcomes(const Ranking& ranking, const Cut& cut, std::span<const float> q) {
  Outcomes sure;
  for (std::size_t id = 0; id < ranking.size(); ++id) {
    if (!ranking.is_within(id, cut.sure)) continue;
    const double weight = ranking.weight(id);
    sure.add(static_cast<std::int64_t>(id), weight, q.empty() ? 0 : q[id] / weight);
  }
  return sure;
}

std::optional<TokenShare> share_among(const Outcomes& sure, std::int64_t token) {
  const auto found = std::ranges::lower_bound(sure.ids, token);
  if (found == sure.ids.end() || *found != token) return std::nullopt;
  return sure.share_of(found - sure.ids.begin());
}

TargetRow::TargetRow(std::span<const float> logits, const SamplingSettings& settings,
                     const FilterRules& rules, const DraftRow& draft)
    : logits_(logits.begin(), logits.end()), settings_(settings), best_(std::ranges::max(logits)) {
  if (settings.temperature == 0) {
    const auto drafted = only_argmax(draft.logits);
    acceptance_ = drafted && drafted == only_argmax(logits) ? 1 : 0;
    return;
  }
  const Ranking& ranking = ranking_.emplace(logits, settings);
  cut_ = ranking.cut(rules);
  sure_ = sure_outcomes(ranking, cut_, draft.probs);
  suspects_.emplace(logits, settings, rules, ranking, draft);
  chance_at_cut_ = {1 - ranking.mass(cut_.sure) / ranking.mass(cut_.least),
                    1 - ranking.mass(cut_.sure) / ranking.mass(cut_.most)};
  if (draft.probs.empty()) return;
  for (const std::int64_t id : sure_.ids)
    acceptance_ += std::min<double>(ranking.chance(id, cut_.most), draft.probs[id]);
}

std::optional<TokenShare> TargetRow::share_of(std::int64_t token) const {
  constexpr int kPassesWorthASort = 64;
  if (passes_ < kPassesWorthASort) {
    ++passes_;
    return share_among(sure_, token);
  }
  if (!ranking_->is_within(token, cut_.sure)) return std::nullopt;
  if (shares_.empty()) {
    shares_ = sure_.all_shares();
    share_by_id_.resize(logits_.size());
    for (std::uint32_t at = 0; const std::int64_t id : sure_.ids) share_by_id_[id] = at++;
  }
  return shares_[share_by_id_[token]];
}

const Weighing& TargetRow::weigh(std::int64_t token, RoundPart part) const {
  const bool is_bonus = part == RoundPart::bonus;
  auto& weighed = weighed_[is_bonus ? 1 : 0];
  if (const auto known = weighed.find(token); known != weighed.end()) return known->second;
  // So that the longest soak remembers only some dozens of a row's tokens.
  constexpr double kLikely = 1.0 / 256;
  const bool is_kept =
      weighed.empty() || (ranking_ && ranking_->chance(token, cut_.most) > kLikely);
  Weighing& weighing = is_kept ? weighed[token] : unlikely_;
  weighing.is_possible = ranking_ ? ranking_->is_within(token, cut_.most) : logits_[token] == best_;
  if (!ranking_) return weighing;

  weighing.share = share_of(token);
  if (is_kept)
    suspects_->add_odds(token, {is_bonus}, kSuspectsWithoutMemory, weighing.odds.emplace());
  return weighing;
}

RoundSoFar TargetRow::add_odds(std::int64_t token, const Weighing& weighing,
                               const RoundSoFar& so_far, OddsBySuspect& sums) const {
  if (weighing.odds) {
    for (std::size_t suspect = 0; suspect < kSuspectsWithoutMemory.end; ++suspect)
      sums[suspect] += (*weighing.odds)[suspect];
  }
  suspects_->add_odds(token, so_far, weighing.odds ? kSuspectsWithMemory : kAllSuspects, sums);
  return suspects_->follow(token, so_far);
}

std::string TargetRow::why_impossible(std::int64_t token) const {
  const auto is_better = [own = logits_[token]](float logit) { return logit > own; };
  return fmt::format("{} (it is number {} in its row)",
                     is_greedy() ? "is no argmax of its greedy row"
                                 : "has probability 0 at " + settings_.describe(),
                     with_commas(std::ranges::count_if(logits_, is_better) + 1));
}

}  // namespace lockstep
