#include "checks/oracle/compare.hpp"

#include <fmt/format.h>

#include <bit>

#include <algorithm>
#include <set>
#include <vector>
#include "checks/equal.hpp"
#include "checks/oracle/scorer.hpp"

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

std::vector<float> true_scores(const Comparison& comparison, int row, int position) {
  const std::int64_t previous = position == 0 ? comparison.inputs.rows[row].anchor
                                              : comparison.answer[row].picks[position - 1].token;
  return comparison.oracle.scorer().scores(comparison.inputs, row, position, previous);
}

using Ids = std::vector<std::int64_t>;

/// What is left of a shard's `ids` without the longest head of its ranking that they hold.
Ids strays(Ids ids, std::span<const float> scores, int first, int end, Ties ties) {
  for (const std::int64_t ranked :
       best_ids(scores, first, end, std::max<std::size_t>(ids.size(), 1))) {
    const auto found = std::ranges::find_if(ids, [&](std::int64_t id) {
      return id == ranked ||
             (ties == Ties::any && id >= first && id < end && scores[id] == scores[ranked]);
    });
    if (found == ids.end()) break;
    ids.erase(found);
  }
  return ids;
}

/// The rank whose candidates alone explain a wrong support.
std::optional<int> owner_of_wrong_candidates(std::span<const float> scores, const Split& split,
                                             const Ids& support, Ties ties) {
  const auto strays_in = [&](const Ids& ids, int rank) {
    const auto columns = static_cast<int>(scores.size());
    return strays(ids, scores, std::min(split.first(rank), columns),
                  std::min(split.end(rank, columns), columns), ties);
  };
  std::vector<Ids> reported(split.ranks());
  for (const std::int64_t id : support) reported[split.owner_of(id)].push_back(id);
  Ids all_strays;
  const auto owners = ranks_where(reported.size(), [&](int rank) {
    const Ids own = strays_in(reported[rank], rank);
    all_strays.insert(all_strays.end(), own.begin(), own.end());
    return !own.empty();
  });
  if (owners.empty()) return std::nullopt;

  // Ids with another shard's offset, or with none, look like those of that shard.
  std::set<int> with_true_ids;
  for (const std::int64_t id : best_ids(scores, 0, static_cast<int>(scores.size()), support.size()))
    with_true_ids.insert(split.owner_of(id));
  bool has_shifted_ids = false;
  for (const int rank : with_true_ids) {
    if (strays_in(reported[rank], rank).size() < reported[rank].size()) continue;
    for (int other = 0; other < split.ranks(); ++other) {
      Ids shifted = all_strays;
      for (std::int64_t& id : shifted) id += split.first(rank) - split.first(other);
      const std::size_t unexplained = strays_in(shifted, rank).size();
      if (unexplained == 0) return rank;
      has_shifted_ids = has_shifted_ids || unexplained < shifted.size();
    }
  }
  if (has_shifted_ids) return std::nullopt;
  return owners.size() == 1 ? std::optional(owners.front()) : std::nullopt;
}

}  // namespace

std::optional<Finding> check_row(const Comparison& comparison, int row, bool was_sticky,
                                 bool exchange_failed) {
  const Promise& promise = comparison.oracle.promise();
  const bool q_counts =
      promise.greedy_q != GreedyQ::anything || comparison.inputs.rows[row].temperature != 0;
  for (int position = 0; position < comparison.inputs.depth; ++position) {
    const std::vector<Pick> picks = picks_at(comparison.drafts, row, position);
    if (exchange_failed && has_error(picks)) break;
    const Pick expected =
        expected_pick(comparison.answer, row, position, was_sticky, promise.support);
    const auto wrong_field = [&](int rank) {
      return first_wrong_field(expected, picks[rank], q_counts);
    };
    const auto wrong = ranks_where(picks.size(), wrong_field);
    if (wrong.empty()) continue;

    const Field field = *wrong_field(wrong.front());
    Finding finding{.check = Check::oracle,
                    .row = row,
                    .position = position,
                    .tensor = std::string(field.tensor),
                    .expected = field.text_in(expected),
                    .actual = field.text_in(picks[wrong.front()])};
    const Camps camps(picks.size(), [&](int rank) { return field.text_in(picks[rank]); });
    finding.message = fmt::format(
        "{}[{}, {}{}] is {}, and the contract gives {}", field.tensor, row, position,
        field.place ? fmt::format(", {}", *field.place) : "", camps.describe(), finding.expected);
    WrongOutputs outputs{picks, wrong, comparison.split, Ties::lower_id};
    if (field.tensor == "ids" && expected.error == 0 && row < std::ssize(comparison.answer))
      outputs.scores = [&] { return true_scores(comparison, row, position); };
    assign_blame(outputs, finding);
    return finding;
  }
  return std::nullopt;
}

void assign_blame(const WrongOutputs& outputs, Finding& finding) {
  const auto& [picks, wrong, split, ties, scores_of] = outputs;
  const Ids& ids = picks[wrong.front()].ids;
  const auto differs = [&outputs, &ids](int rank) { return outputs.picks[rank].ids != ids; };
  std::optional<int> owner;
  if (scores_of && split && std::ranges::none_of(wrong, differs)) {
    const std::vector<float> scores = scores_of();
    // What one rank alone has outside the vocabulary is no sign of any shard.
    const auto is_real = [&](std::int64_t id) { return id >= 0 && id < std::ssize(scores); };
    if (wrong.size() > 1 || std::ranges::all_of(ids, is_real))
      owner = owner_of_wrong_candidates(scores, *split, ids, ties);
  }

  finding.cleared = ranks_where(
      picks.size(), [&](int rank) { return std::ranges::count(outputs.wrong, rank) == 0; });
  if (wrong.size() > 1) {
    if (!owner) return;
    if (finding.cleared.empty() || finding.cleared == std::vector{*owner}) finding.rank = owner;
    finding.message += finding.rank ? fmt::format("; the wrong candidates are rank {}'s", *owner)
                                    : fmt::format("; the wrong ids lie in rank {}'s shard", *owner);
    return;
  }
  finding.rank = wrong.front();
  // A rank draws its token by itself, but its support and q come from all.
  const bool came_from_all = picks.size() > 1 && (finding.tensor == "ids" || finding.tensor == "q");
  if (came_from_all && owner != finding.rank) finding.blame = Blame::wrong;
  if (!owner || owner == finding.rank) return;
  finding.sender = owner;
  finding.message += fmt::format(
      "; the wrong candidates are of rank {0}'s shard, so the fault may lie on the way from rank "
      "{0} to rank {1}",
      *owner, wrong.front());
}

}  // namespace lockstep
