#include "checks/oracle/compare.hpp"

#include <fmt/format.h>

#include <bit>

#include "checks/oracle/blame.hpp"

namespace lockstep {
namespace {

/// One value of a Pick.
struct Field {
  std::string_view tensor;
  std::optional<std::size_t> place;

  [[nodiscard]] std::string text_in(const Pick& pick) const {
    if (!place) return fmt::to_string(tensor == "error" ? pick.error : pick.token);
    if (*place >= pick.ids.size()) return "missing";
    return tensor == "ids" ? fmt::to_string(pick.ids[*place]) : fmt::to_string(pick.q[*place]);
  }
};

/// In the order in which one follows from another.
std::optional<Field> first_wrong_field(const Pick& expected, const Pick& actual, bool q_counts) {
  if (actual.error != expected.error) return Field{"error"};
  if (actual.ids.size() != expected.ids.size()) {
    return Field{"ids", std::min(actual.ids.size(), expected.ids.size())};
  }
  for (std::size_t place = 0; place < expected.ids.size(); ++place) {
    if (actual.ids[place] != expected.ids[place]) return Field{"ids", place};
  }
  const auto bits = [](float value) { return std::bit_cast<std::uint32_t>(value); };
  for (std::size_t place = 0; q_counts && place < expected.q.size(); ++place) {
    if (bits(actual.q[place]) != bits(expected.q[place])) return Field{"q", place};
  }
  if (actual.token != expected.token) return Field{"tokens"};
  return std::nullopt;
}

std::optional<int> blame_candidates(const Comparison& comparison, int row, int position,
                                    const std::array<Pick, 2>& picks) {
  if (row >= std::ssize(comparison.answer) || picks[0].ids != picks[1].ids) return std::nullopt;
  const std::int64_t previous = position == 0 ? comparison.inputs.rows[row].anchor
                                              : comparison.answer[row].picks[position - 1].token;
  const auto scores = comparison.oracle.scorer().scores(comparison.inputs, row, position, previous);
  return owner_of_wrong_candidates(scores, comparison.split, picks[0].ids, Ties::lower_id);
}

}  // namespace

std::optional<Finding> check_row(const Comparison& comparison, int row, bool was_sticky,
                                 bool exchange_failed) {
  const Promise& promise = comparison.oracle.promise();
  const bool q_counts =
      promise.greedy_q != GreedyQ::anything || comparison.inputs.rows[row].temperature != 0;
  for (int position = 0; position < comparison.inputs.depth; ++position) {
    const std::array picks{comparison.drafts[0].at(row, position),
                           comparison.drafts[1].at(row, position)};
    if (exchange_failed && (picks[0].error != 0 || picks[1].error != 0)) break;
    const Pick expected =
        expected_pick(comparison.answer, row, position, was_sticky, promise.support);
    const std::array wrong{first_wrong_field(expected, picks[0], q_counts),
                           first_wrong_field(expected, picks[1], q_counts)};
    if (!wrong[0] && !wrong[1]) continue;

    const int shown = wrong[0] ? 0 : 1;
    const Field field = *wrong.at(shown);
    Finding finding{.check = Check::oracle,
                    .row = row,
                    .position = position,
                    .tensor = std::string(field.tensor),
                    .expected = field.text_in(expected),
                    .actual = field.text_in(picks.at(shown))};
    finding.message = fmt::format(
        "{}[{}, {}{}] is {} on rank 0 and {} on rank 1, and the contract gives {}", field.tensor,
        row, position, field.place ? fmt::format(", {}", *field.place) : "",
        field.text_in(picks[0]), field.text_in(picks[1]), finding.expected);
    if (!wrong[0] || !wrong[1]) {
      finding.rank = shown;
    } else if (field.tensor == "ids" && expected.error == 0) {
      finding.rank = blame_candidates(comparison, row, position, picks);
      if (finding.rank) {
        finding.message += fmt::format("; the wrong candidates are rank {}'s", *finding.rank);
      }
    }
    return finding;
  }
  return std::nullopt;
}

}  // namespace lockstep
