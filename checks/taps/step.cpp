#include "checks/taps/step.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>
#include <cctype>
#include <deque>
#include <map>
#include "base/ranks.hpp"
#include "checks/equal.hpp"

namespace lockstep {
namespace {

std::vector<std::vector<int>> ranks_of_camps(const Camps& camps) {
  std::vector<std::vector<int>> ranks;
  for (const Camps::Camp& camp : camps.all()) ranks.push_back(camp.ranks);
  return ranks;
}

std::vector<const Place*> collectives_in(const std::vector<Tap>& taps) {
  std::vector<const Place*> places;
  for (const Tap& tap : taps) {
    if (tap.place->is_collective()) places.push_back(tap.place);
  }
  return places;
}

std::string describe_arrival(const Tap& tap) {
  const Place& place = *tap.place;
  if (place.role == TapRole::end) return "ended the step";
  if (place.is_mark()) return "began " + place.module;
  return (place.is_collective() ? "issued a collective at " : "came to ") + place.describe();
}

}  // namespace

TensorSpec Tap::spec() const {
  return {place->what, type(), Extents(shape.extents, shape.extents + shape.axes)};
}

std::uint64_t Tap::elements() const {
  std::uint64_t count = 1;
  for (const std::uint32_t extent : std::span(shape.extents, shape.axes)) count *= extent;
  return count;
}

std::string Tap::describe_shape() const {
  std::string text = spec().describe();
  for (char& letter : text) letter = static_cast<char>(std::tolower(letter));
  return text;
}

GroupStep::GroupStep(std::vector<RankStep> by_rank, std::span<const int> ranks)
    : by_rank_(std::move(by_rank)), ranks_(ranks), number_(by_rank_.front().number) {
  for (const RankStep& own : by_rank_) number_ = std::min(number_, own.number);
  put_in_one_order();
  const auto all_ranks = [this](const auto& test) { return std::ranges::all_of(by_rank_, test); };
  for (; all_ranks([this](const RankStep& own) {
         return size_ < own.taps.size() && own.taps[size_].place == tap(size_).place;
       });
       ++size_) {
    agrees_.push_back(
        all_ranks([this](const RankStep& own) { return own.taps[size_].equals(tap(size_)); }));
  }
}

/// Taps on several streams come in any order. That is no other path, so long as they are the same,
/// and the collectives come in one order.
void GroupStep::put_in_one_order() {
  const std::vector<Tap>& first = by_rank_.front().taps;
  for (RankStep& own : std::span(by_rank_).subspan(1)) {
    if (!own.has_streams || own.taps.size() != first.size() ||
        std::ranges::equal(own.taps, first, {}, &Tap::place, &Tap::place) ||
        collectives_in(own.taps) != collectives_in(first))
      continue;
    std::map<const Place*, std::deque<const Tap*>> by_place;
    for (const Tap& one : own.taps) by_place[one.place].push_back(&one);
    std::vector<Tap> ordered;
    for (const Tap& wanted : first) {
      std::deque<const Tap*>& left = by_place[wanted.place];
      if (left.empty()) break;
      ordered.push_back(*left.front());
      left.pop_front();
    }
    if (ordered.size() == first.size()) own.taps = std::move(ordered);
  }
}

bool GroupStep::is_whole() const { return std::ranges::all_of(by_rank_, &RankStep::is_whole); }

std::vector<std::vector<int>> GroupStep::camps(std::size_t index) const {
  return ranks_of_camps(Camps(by_rank_.size(), [&](int rank) {
    return fmt::format("{} {}", tap(index, rank).describe_shape(), tap(index, rank).digest.sum);
  }));
}

Finding GroupStep::finding_at(Check check, std::size_t index) const {
  return {.check = check, .round = number_, .tensor = place(index).describe()};
}

std::string GroupStep::blame(std::vector<std::vector<int>> camps, Finding& finding) const {
  std::vector<std::string> names;
  std::vector<int> odd;
  for (std::vector<int>& camp : camps) {
    for (int& rank : camp) rank = ranks_[rank];
    if (!names.empty()) odd.insert(odd.end(), camp.begin(), camp.end());
    names.push_back(name_ranks(camp));
  }
  if (ranks_.size() > 2) finding.camps = camps;
  if (camps.size() == ranks_.size())
    return name_ranks(ranks_) + (ranks_.size() == 2 ? " differ" : " all differ");
  if (2 * camps.front().size() <= ranks_.size())
    return fmt::format("the ranks have no majority, with {}", fmt::join(names, " against "));
  std::ranges::sort(odd);
  finding.blame = Blame::differs;
  if (odd.size() == 1) finding.rank = odd.front();
  return fmt::format("{} differ{} from {}", name_ranks(odd), odd.size() == 1 ? "s" : "",
                     names.front());
}

std::string GroupStep::describe_past(std::size_t index) const {
  const Place& own = place(index);
  if (own.role == TapRole::step_input) return "the ranks had parted before this step";
  if (own.role == TapRole::weight) return "every rank must have the same one";
  if (own.role == TapRole::summed) {
    return "an all-reduce must give every rank the same bits, so it adds in another order on each, "
           "or a message or its result was damaged";
  }
  std::optional<std::size_t> input;
  for (std::size_t at = index; own.role == TapRole::output && at-- > 0;) {
    const bool is_own = place(at).is_in_module_of(own);
    const bool is_input = is_own && place(at).role == TapRole::input;
    if (is_input && !agrees(at)) return fmt::format("its {} already differed", place(at).what);
    if (is_input) input = at;
    if (!is_input && (input || (is_own && &place(at) == &own))) break;
  }
  if (input) return fmt::format("its {} still agreed", place(*input).what);
  for (std::size_t before = index - 1; before > 0; --before) {
    if (agrees(before) && !place(before).is_mark() && place(before).role != TapRole::issued)
      return place(before).describe() + " still agreed";
  }
  return "nothing before it in the step is tapped";
}

Finding GroupStep::difference_at(std::size_t index) const {
  Finding finding = finding_at(Check::equal, index);
  const auto camps_there = camps(index);
  const std::string usual = tap(index, camps_there[0].front()).describe_shape();
  const std::string other = tap(index, camps_there[1].front()).describe_shape();
  finding.message =
      fmt::format("{}; first at {}; {}", blame(camps_there, finding),
                  place(index).describe(usual == other ? usual : usual + " against " + other),
                  describe_past(index));
  return finding;
}

std::optional<Finding> GroupStep::parting() const {
  // A rank that was stopped there may have gone either way.
  const auto went_on =
      ranks_where(by_rank_.size(), [this](int rank) { return size_ < of(rank).taps.size(); });
  if (went_on.empty()) return std::nullopt;
  const Camps ways(went_on.size(),
                   [&](int at) { return describe_arrival(tap(size_, went_on[at])); });
  if (ways.agree()) return std::nullopt;

  Finding finding{.check = Check::equal, .round = number_};
  std::vector<std::vector<int>> camps_there;
  std::vector<std::string> clauses;
  for (const auto& [way, members] : ways.all()) {
    std::vector<int> named;
    named.reserve(members.size());
    std::vector<int>& camp = camps_there.emplace_back();
    for (const int at : members) named.push_back(ranks_[camp.emplace_back(went_on[at])]);
    clauses.push_back(name_ranks(named) + ' ' + way);
    const Place& there = *tap(size_, camp.front()).place;
    if (finding.tensor.empty() && there.role != TapRole::end) finding.tensor = there.describe();
  }
  const bool are_all_there = went_on.size() == by_rank_.size();
  finding.message = fmt::format(
      "{}; the paths part {}: {}", are_all_there ? blame(camps_there, finding) : "the ranks differ",
      size_ > 1 ? "after " + place(size_ - 1).describe() : "at the start of the step",
      fmt::join(clauses, ", and "));
  return finding;
}

}  // namespace lockstep
