#include "checks/taps/tap_group.hpp"

#include <fmt/format.h>
#include <algorithm>
#include "base/error.hpp"
#include "base/ranks.hpp"
#include "checks/equal.hpp"

namespace lockstep {
namespace {

bool has_joint_step(const StepReader* reader) {
  return reader != nullptr && std::ranges::any_of(reader->steps(), &RankStep::is_joint);
}

/// Statistics are summed too, but seldom have the size of a module's input or output.
bool sums_activations(const GroupStep& step) {
  std::set<std::uint64_t> sums;
  std::set<std::uint64_t> activations;
  for (const Tap& tap : step.of(0).taps) {
    if (tap.shape.axes < 2 || !is_float(tap.type())) continue;
    if (tap.place->role == TapRole::summed) sums.insert(tap.elements());
    if (!tap.place->is_collective()) activations.insert(tap.elements());
  }
  return std::ranges::any_of(sums, [&](std::uint64_t size) { return activations.contains(size); });
}

bool has_own_inputs_on_every_rank(const GroupStep& step) {
  for (std::size_t index = 0; index < step.size(); ++index) {
    if (step.place(index).role == TapRole::step_input &&
        step.camps(index).size() == step.ranks().size())
      return true;
  }
  return false;
}

}  // namespace

std::optional<std::int64_t> trim_backlog(std::deque<RankStep>& steps) {
  constexpr std::size_t kMostTaps = 4 * TapRing::kSlots;
  constexpr std::size_t kAlwaysHeld = 4;
  std::size_t taps = 0;
  for (const RankStep& step : steps) taps += step.taps.size();
  std::int64_t dropped = 0;
  for (; taps > kMostTaps && steps.size() > kAlwaysHeld; ++dropped) {
    if (steps.front().is_joint) return std::nullopt;
    taps -= steps.front().taps.size();
    steps.pop_front();
  }
  return dropped;
}

TapGroup::TapGroup(std::string name, std::vector<int> ranks, GroupSource source)
    : name_(std::move(name)), ranks_(std::move(ranks)), readers_(ranks_.size()), source_(source) {}

bool TapGroup::admit(int rank, StepReader& reader) {
  const std::size_t index = std::ranges::find(ranks_, rank) - ranks_.begin();
  if (index == ranks_.size() || readers_[index] != nullptr) return false;
  readers_[index] = &reader;
  return true;
}

void TapGroup::line_up(const Judge& judge) {
  const auto has_step = [](const StepReader* reader) {
    return reader != nullptr && !reader->steps().empty();
  };
  while (std::ranges::all_of(readers_, has_step) &&
         (have_same_step_first() || drop_unshared_steps(/*is_final=*/false)))
    judge_first(judge);
  limit_backlog();
}

bool TapGroup::have_same_step_first() const {
  const RankStep& first = readers_.front()->steps().front();
  return std::ranges::all_of(readers_, [&first](const StepReader* reader) {
    const RankStep& own = reader->steps().front();
    return own.is_joint == first.is_joint && &own.root() == &first.root();
  });
}

/// A rank may run a model of its own, such as a reference or the only sampler. The ranks are in
/// line again at their next joint step.
bool TapGroup::drop_unshared_steps(bool is_final) {
  const bool can_go_on = std::ranges::all_of(readers_, has_joint_step);
  if (!can_go_on && !is_final) return false;
  std::int64_t most = 0;
  for (StepReader* reader : readers_) {
    std::deque<RankStep>& steps = reader->steps();
    const auto joint = std::ranges::find_if(steps, &RankStep::is_joint);
    most = std::max<std::int64_t>(most, joint - steps.begin());
    steps.erase(steps.begin(), joint);
  }
  unshared_steps_ += most;
  return can_go_on;
}

/// Until a rank knows its group, it taps the collectives of its other groups too.
RankStep TapGroup::take_first_step(StepReader& reader) const {
  RankStep step = std::move(reader.steps().front());
  reader.steps().pop_front();
  std::erase_if(step.taps, [this](const Tap& tap) {
    return !tap.place->ranks.empty() && !std::ranges::includes(tap.place->ranks, ranks_);
  });
  return step;
}

void TapGroup::judge_first(const Judge& judge) {
  std::vector<RankStep> by_rank;
  by_rank.reserve(readers_.size());
  for (StepReader* reader : readers_) by_rank.push_back(take_first_step(*reader));
  const GroupStep step(std::move(by_rank), ranks_);
  const bool is_joint = step.of(0).is_joint;
  if (is_joint && source_ == GroupSource::guessed && !has_shared_inputs(step) &&
      has_own_inputs_on_every_rank(step) && !sums_activations(step))
    may_be_data_parallel_ = true;

  // Once collectives are seen, they say better than the user which steps are joint.
  has_had_joint_step_ = has_had_joint_step_ || is_joint;
  const bool is_vouched_for = source_ == GroupSource::given && !has_had_joint_step_;
  if (!may_be_data_parallel_ && (is_joint || is_vouched_for || has_shared_inputs(step)))
    return judge(step);
  ++unshared_steps_;
}

/// A model without collectives is replicated or data-parallel. It is the first once the ranks have
/// given it the same inputs twice, with different values, and then they must keep doing so.
bool TapGroup::has_shared_inputs(const GroupStep& step) {
  std::set<std::uint64_t>& shared = shared_inputs_[&step.of(0).root()];
  if (shared.size() > 1) return true;
  std::uint64_t sum = 0;
  for (std::size_t index = 0; index < step.size(); ++index) {
    if (step.place(index).role != TapRole::step_input) continue;
    if (!step.agrees(index)) return false;
    sum += step.tap(index).digest.sum;
  }
  shared.insert(sum);
  return true;
}

void TapGroup::limit_backlog() {
  for (StepReader* reader : readers_) {
    if (reader == nullptr) continue;
    if (const auto dropped = trim_backlog(reader->steps())) {
      unshared_steps_ += *dropped;
      continue;
    }
    std::vector<int> behind;
    for (std::size_t index = 0; index < ranks_.size(); ++index) {
      if (!has_joint_step(readers_[index])) behind.push_back(ranks_[index]);
    }
    throw MachineError(
        fmt::format("no steps come from {}, while the others go on; all ranks of a group must run "
                    "on this host, "
                    "under this command",
                    name_ranks(behind)));
  }
}

std::optional<Finding> TapGroup::finish(EngineEnding ending, const Judge& judge) {
  if (!absent_ranks().empty()) return std::nullopt;
  // Where an interruption has cut a step, taps of several streams may seem to be other paths.
  for (StepReader* reader : readers_) {
    if (ending != EngineEnding::interrupted) reader->cut_open_step();
  }
  do {
    line_up(judge);
  } while (drop_unshared_steps(/*is_final=*/true));

  const auto has_more = [this](int rank) {
    return std::ranges::any_of(readers_[rank]->steps(), [](const RankStep& step) {
      return step.is_whole && !step.is_aside();
    });
  };
  const std::vector<int> ahead = ranks_where(ranks_.size(), has_more);
  if (ending != EngineEnding::succeeded || ahead.empty()) return std::nullopt;
  std::vector<int> behind;
  for (std::size_t index = 0; index < ranks_.size(); ++index) {
    if (readers_[index]->steps().empty()) behind.push_back(ranks_[index]);
  }
  const RankStep& next = readers_[ahead.front()]->steps().front();
  Finding finding{.check = Check::advance,
                  .message = fmt::format("{} ended without this step, which rank {} took",
                                         name_ranks(behind), ranks_[ahead.front()]),
                  .round = next.number,
                  .tensor = next.root().module};
  if (behind.size() == 1 && ranks_.size() > 2) finding.rank = behind.front();
  finding.blame = Blame::differs;
  return finding;
}

std::vector<int> TapGroup::absent_ranks() const {
  std::vector<int> absent;
  for (std::size_t index = 0; index < ranks_.size(); ++index) {
    if (readers_[index] == nullptr) absent.push_back(ranks_[index]);
  }
  return absent;
}

bool TapGroup::is_idle() const {
  const auto is_in_step = [](const StepReader* reader) {
    return reader != nullptr && reader->open_step() != nullptr;
  };
  if (std::ranges::any_of(readers_, is_in_step)) return false;
  return !absent_ranks().empty() || std::ranges::none_of(readers_, has_joint_step);
}

bool TapGroup::waits_between_steps() const {
  return std::ranges::any_of(readers_, [](const StepReader* reader) {
    return reader != nullptr && reader->waits_between_steps();
  });
}

Seconds TapGroup::silence() const {
  Clock::time_point latest;
  for (const StepReader* reader : readers_) {
    if (reader != nullptr) latest = std::max(latest, reader->last_sign());
  }
  return since(latest);
}

}  // namespace lockstep
