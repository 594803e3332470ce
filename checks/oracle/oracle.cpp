#include "checks/oracle/oracle.hpp"

namespace lockstep {

Answer Oracle::answer(const RoundInputs& inputs) const {
  Answer answer(inputs.live_rows);
  for (int row = 0; row < inputs.live_rows; ++row) answer[row] = answer_row(inputs, row);
  return answer;
}

RowAnswer Oracle::answer_row(const RoundInputs& inputs, int row) const {
  const RowInputs& given = inputs.rows[row];
  RowAnswer answer{.invalidity = find_invalidity(given, vocab_size_)};
  std::int64_t previous = given.anchor;
  for (int position = 0; position < inputs.depth && !answer.invalidity; ++position) {
    const std::vector<float> scores = scorer_.scores(inputs, row, position, previous);
    answer.invalidity = find_invalidity(scores);
    if (answer.invalidity) break;
    const double draw = draw_at(inputs, row, position);
    previous =
        answer.picks.emplace_back(pick_from(scores, given.temperature, draw, promise_)).token;
  }
  return answer;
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
