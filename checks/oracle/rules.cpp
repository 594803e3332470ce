#include "checks/oracle/scorer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

namespace lockstep {
namespace {

constexpr std::uint64_t kAllTickets = std::uint64_t{1} << 24;

std::uint64_t weight(float best, float score, float temperature) {
  constexpr std::array<std::uint64_t, 10> kCoefficients{
      2147483648, 1488522236, 515882496, 119194166, 20654775, 2863360, 330788, 32755, 2838, 219};
  const float scale = std::bit_cast<float>(0x3FB8AA3BU) / temperature;
  const float y = (best - score) * scale;
  if (!(y < 32)) return 0;
  const auto fixed = static_cast<std::uint64_t>(std::floor(double{y} * kAllTickets));
  const std::uint64_t f = fixed % kAllTickets;
  std::uint64_t p = kCoefficients[9];
  for (int k = 8; k >= 0; --k) p = kCoefficients.at(k) - ((p * f) >> 24);
  return p >> (fixed >> 24);
}

std::uint64_t philox_draw(const RowInputs& row, int position) {
  constexpr std::uint64_t kLow = 0xFFFFFFFF;
  const std::uint64_t at = row.first_position + position;
  std::array counter{row.round & kLow, row.round >> 32, at & kLow, (at >> 32) ^ 0x50503301};
  for (std::uint64_t round = 0; round < 10; ++round) {
    const std::uint64_t key0 = (row.seed + round * 0x9E3779B9) & kLow;
    const std::uint64_t key1 = ((row.seed >> 32) + round * 0xBB67AE85) & kLow;
    const std::uint64_t product0 = counter[0] * 0xD2511F53;
    const std::uint64_t product1 = counter[2] * 0xCD9E8D57;
    counter = {(product1 >> 32) ^ counter[1] ^ key0, product1 & kLow,
               (product0 >> 32) ^ counter[3] ^ key1, product0 & kLow};
  }
  return counter[0] % kAllTickets;
}

/// Among equal scores the lower id is first, in either order.
std::vector<std::int64_t> support_of(std::span<const float> scores, const Promise& promise) {
  const bool ascends = promise.id_order == IdOrder::ascending;
  std::vector<std::int64_t> ids;
  if (ascends && std::ssize(scores) == promise.support) {  // As for a support that is proven.
    ids.resize(scores.size());
    std::iota(ids.begin(), ids.end(), 0);
    return ids;
  }
  ids = best_ids(scores, 0, static_cast<int>(scores.size()), promise.support);
  if (ascends) std::ranges::sort(ids);
  return ids;
}

}  // namespace

std::optional<Invalidity> find_invalidity(const RowInputs& row, int vocab_size) {
  if (row.temperature != 0 && !(row.temperature >= 1e-6F && row.temperature <= 1e6F)) {
    return Invalidity{fmt::format("its temperature, {}, is out of range", row.temperature)};
  }
  if (row.anchor < 0 || row.anchor >= vocab_size) {
    return Invalidity{fmt::format("its anchor, {}, is out of range", row.anchor)};
  }
  return std::nullopt;
}

std::optional<Invalidity> find_invalidity(std::span<const float> scores) {
  const auto bad = std::ranges::find_if(scores, [](float score) { return !(score < INFINITY); });
  if (bad != scores.end()) {
    const auto column = static_cast<int>(bad - scores.begin());
    return Invalidity{fmt::format("column {} scores {}", column, std::isnan(*bad) ? "NaN" : "+inf"),
                      column};
  }
  if (std::ranges::all_of(scores, [](float score) { return score == -INFINITY; })) {
    return Invalidity{"every column scores -inf"};
  }
  return std::nullopt;
}

std::vector<std::int64_t> best_ids(std::span<const float> scores, int first, int end,
                                   std::size_t count) {
  // An insertion sort. Ids arrive in ascending order, so a newcomer goes behind its equals.
  std::vector<std::int64_t> best;
  best.reserve(count);
  for (int id = first; id < end; ++id) {
    if (best.size() == count) {
      if (scores[id] <= scores[best.back()]) continue;
      best.pop_back();
    }
    const auto is_worse = [&](std::int64_t other) { return scores[other] < scores[id]; };
    best.insert(std::ranges::find_if(best, is_worse), id);
  }
  return best;
}

double draw_at(const RoundInputs& inputs, int row, int position) {
  if (!inputs.draws.empty()) return inputs.draws.at(std::size_t{1} * row * inputs.depth + position);
  return static_cast<double>(philox_draw(inputs.rows[row], position)) / kAllTickets;
}

Pick pick_from(std::span<const float> scores, float temperature, double draw,
               const Promise& promise) {
  Pick pick{.ids = support_of(scores, promise), .q = std::vector<float>(promise.support)};
  const std::int64_t best = pick.token =
      *std::ranges::max_element(pick.ids, {}, [scores](std::int64_t id) { return scores[id]; });
  const auto place_of_best = std::ranges::find(pick.ids, best) - pick.ids.begin();
  if (temperature == 0) {
    if (promise.greedy_q == GreedyQ::one_hot) pick.q[place_of_best] = 1;
    return pick;
  }

  std::vector<std::uint64_t> tickets;
  tickets.reserve(pick.ids.size());
  for (const std::int64_t id : pick.ids) {
    tickets.push_back(weight(scores[best], scores[id], temperature));
  }
  const std::uint64_t weights = std::reduce(tickets.begin(), tickets.end());
  for (std::uint64_t& share : tickets) share = share * kAllTickets / weights;
  tickets[place_of_best] += kAllTickets - std::reduce(tickets.begin(), tickets.end());
  std::ranges::transform(tickets, pick.q.begin(), [](std::uint64_t share) {
    return static_cast<float>(share) / static_cast<float>(kAllTickets);
  });

  std::partial_sum(tickets.begin(), tickets.end(), tickets.begin());
  const auto ticket = static_cast<std::uint64_t>(draw * kAllTickets);
  pick.token = pick.ids[std::ranges::upper_bound(tickets, ticket) - tickets.begin()];
  return pick;
}

}  // namespace lockstep
