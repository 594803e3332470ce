#include "checks/oracle/oracle.hpp"

#include <algorithm>

namespace lockstep {
namespace {

const ClaimedSupport* proof_for(std::span<const ClaimedSupport> claims, int row, int position,
                                std::int64_t previous) {
  const auto place_of = [](const ClaimedSupport& one) { return std::pair(one.row, one.position); };
  const auto claim = std::ranges::lower_bound(claims, std::pair(row, position), {}, place_of);
  const bool holds = claim != claims.end() && place_of(*claim) == std::pair(row, position) &&
                     claim->previous == previous && !claim->scores.empty() &&
                     !find_invalidity(claim->scores);
  return holds ? &*claim : nullptr;
}

/// The support is a small vocabulary of its own, in the same order.
Pick pick_within(const ClaimedSupport& proof, float temperature, double draw,
                 const Promise& promise) {
  Pick pick = pick_from(proof.scores, temperature, draw, promise);
  for (std::int64_t& id : pick.ids) id = proof.ids[id];
  pick.token = proof.ids[pick.token];
  return pick;
}

}  // namespace

Answer Oracle::answer(const RoundInputs& inputs, std::span<const ClaimedSupport> claims) const {
  Answer answer(inputs.live_rows);
  for (int row = 0; row < inputs.live_rows; ++row) answer[row] = answer_row(inputs, row, claims);
  return answer;
}

RowAnswer Oracle::answer_row(const RoundInputs& inputs, int row,
                             std::span<const ClaimedSupport> claims) const {
  const RowInputs& given = inputs.rows[row];
  RowAnswer answer{.invalidity = find_invalidity(given, vocab_size_)};
  std::int64_t previous = given.anchor;
  for (int position = 0; position < inputs.depth && !answer.invalidity; ++position) {
    const double draw = draw_at(inputs, row, position);
    if (const ClaimedSupport* proof = proof_for(claims, row, position, previous)) {
      answer.picks.push_back(pick_within(*proof, given.temperature, draw, promise_));
    } else {
      const std::vector<float> scores = scorer_.scores(inputs, row, position, previous);
      answer.invalidity = find_invalidity(scores);
      if (answer.invalidity) break;
      answer.picks.push_back(pick_from(scores, given.temperature, draw, promise_));
    }
    previous = answer.picks.back().token;
  }
  return answer;
}

std::vector<ClaimedSupport> claims_in(const Snapshot& snapshot, const Oracle& oracle,
                                      const RoundInputs& inputs, std::int64_t round) {
  const auto is_token = [&oracle](std::int64_t id) { return id >= 0 && id < oracle.vocab_size(); };
  const auto draft = Draft::in(snapshot);
  std::vector<ClaimedSupport> claims;
  for (int row = 0; draft && row < inputs.live_rows; ++row) {
    std::int64_t previous = inputs.rows[row].anchor;
    for (int position = 0; position < inputs.depth && is_token(previous); ++position) {
      Pick pick = draft->at(row, position);
      if (!std::ranges::is_sorted(pick.ids)) std::ranges::sort(pick.ids);
      if (std::ssize(pick.ids) != oracle.promise().support || !is_token(pick.ids.front()) ||
          !is_token(pick.ids.back()) || std::ranges::adjacent_find(pick.ids) != pick.ids.end()) {
        break;
      }
      claims.push_back({round, row, position, previous, std::move(pick.ids)});
      previous = pick.token;
    }
  }
  return claims;
}

Pick expected_pick(const Answer& answer, int row, int position, bool was_sticky, int support) {
  const bool live = row < std::ssize(answer);
  if (live && !was_sticky && position < std::ssize(answer[row].picks)) {
    return answer[row].picks[position];
  }
  return {.error = live ? 1 : 0,
          .ids = std::vector<std::int64_t>(support),
          .q = std::vector<float>(support)};
}

}  // namespace lockstep
