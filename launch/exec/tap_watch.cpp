#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>
#include <tuple>
#include "base/ranks.hpp"
#include "checks/equal.hpp"
#include "launch/exec/tap_run.hpp"

namespace lockstep {
namespace {

/// How far a rank has got.
std::tuple<std::int64_t, std::size_t> reach_of(const StepReader* reader) {
  if (reader == nullptr) return {};
  const auto joint = std::ranges::count_if(reader->steps(), &RankStep::is_joint);
  return {joint, reader->open_step() == nullptr ? 0 : reader->open_step()->taps.size()};
}

}  // namespace

std::string describe_last_places(const TapGroup& group) {
  const Camps places(group.ranks().size(), [&group](int index) {
    const StepReader* reader = group.readers()[index];
    return reader == nullptr ? "had begun no step" : reader->describe_last_place();
  });
  std::vector<std::string> clauses;
  for (auto [place, ranks] : places.all()) {
    for (int& rank : ranks) rank = group.ranks()[rank];
    if (ranks.size() > 1 && place.starts_with("was")) place.replace(0, 3, "were");
    clauses.push_back(name_ranks(ranks) + ' ' + place);
  }
  return fmt::to_string(fmt::join(clauses, "; "));
}

std::optional<Finding> find_stuck_group(const TapGroup& group, const EngineNotes& notes,
                                        const Options& options) {
  if (group.is_idle()) return std::nullopt;
  // A first step builds kernels, and a server may do so at any request of a new kind.
  const auto is_in_first_step = [](const StepReader* reader) { return reader->next_step() <= 1; };
  const bool may_prepare =
      !notes.compiling.empty() || !group.absent_ranks().empty() ||
      (!options.as_given.contains("--timeout") &&
       (!notes.engine.empty() || std::ranges::all_of(group.readers(), is_in_first_step)));
  const Seconds limit = may_prepare ? options.limits.prepare : options.limits.usual;
  if (group.silence() <= limit) return std::nullopt;

  Finding finding{.check = Check::deadline,
                  .message = fmt::format("no progress for {} s ({}); {}", limit.count(),
                                         may_prepare ? "--prepare-timeout" : "--timeout",
                                         describe_last_places(group)),
                  .case_name = group.name(),
                  .blame = Blame::awaited};
  const auto& readers = group.readers();
  const auto least = reach_of(*std::ranges::min_element(readers, {}, reach_of));
  const auto last =
      ranks_where(readers.size(), [&](int index) { return reach_of(readers[index]) == least; });
  if (last.size() == 1 && readers.size() > 1) finding.rank = group.ranks()[last.front()];
  for (const StepReader* reader : readers) {
    if (reader == nullptr || reader->open_step() == nullptr) continue;
    finding.round =
        std::min(reader->open_step()->number, finding.round.value_or(reader->next_step()));
  }
  if (const StepReader* reader = readers[last.front()];
      reader != nullptr && reader->open_step() != nullptr)
    finding.tensor = reader->open_step()->taps.back().place->describe();
  return finding;
}

}  // namespace lockstep
