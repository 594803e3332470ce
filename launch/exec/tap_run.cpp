#include "launch/exec/tap_run.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <numeric>
#include "launch/processes/process.hpp"
#include "launch/verdict/verdict.hpp"

namespace lockstep {

TapRun::TapRun(const Options& options, const std::filesystem::path& run,
               const std::filesystem::path& scratch)
    : options_(&options),
      folder_(scratch / kTapsFolderName),
      archive_{run / kTapsFolderName, options.exec.keep},
      tokens_(options.cases.bound.value_or(kBoundOfGivenTokens)) {
  if (!options.baseline.empty())
    archive_.baseline.emplace(options.baseline, archive_.key.emplace());
  ::unsetenv(TapFolder::kVariable);  // It may be that of an `exec` around this one.
  is_offered_ = options.exec.checks && options.exec.taps != TapLevel::off &&
                offer_taps(options, scratch / kTapsFolderName);
}

void TapRun::guard(const auto& action) {
  try {
    action();
  } catch (const std::exception&) {
    if (std::exchange(is_abandoned_, true)) return;
    folder_.abandon();
    const Error cause = current_error();
    error_.emplace(cause.code(), std::string("the checking ended early: ") + cause.what());
    print_error(error_->what());
  }
  for (const StepJudge& judge : judges_) {
    const auto known = std::ranges::count(findings_, judge.group(), &Finding::case_name);
    findings_.insert(findings_.end(), judge.findings().begin() + known, judge.findings().end());
  }
}

bool TapRun::look() {
  bool has_news = false;
  guard([&] {
    has_news = folder_.read();
    for (std::size_t index = 0; !is_abandoned_ && index < folder_.groups().size(); ++index) {
      TapGroup& group = folder_.groups()[index];
      if (index == judges_.size()) judges_.emplace_back(group.name(), archive_);
      group.line_up([&](const GroupStep& step) { judges_[index].judge(step); });
    }
    has_news = (!is_abandoned_ && judge_tokens()) || has_news;
  });
  return has_news;
}

/// One file at a time, since the rings must be read meanwhile.
bool TapRun::judge_tokens() {
  const auto sent = folder_.take_tokens();
  if (!sent) return false;
  for (const std::size_t index : groups_that_count()) {
    if (folder_.groups()[index].ranks().front() == sent->rank) group_of_tokens_ = index;
  }
  for (const Finding& finding : tokens_.judge(*sent)) judges_.at(group_of_tokens_).add(finding);
  return true;
}

Findings TapRun::take_new_findings() {
  const auto taken = static_cast<std::ptrdiff_t>(std::exchange(findings_taken_, findings_.size()));
  return {findings_.begin() + taken, findings_.end()};
}

std::vector<std::size_t> TapRun::groups_that_count() const {
  std::vector<std::size_t> all(judges_.size());
  std::iota(all.begin(), all.end(), 0);
  std::vector<std::size_t> real = all;
  std::erase_if(real,
                [this](std::size_t index) { return folder_.groups()[index].ranks().size() == 1; });
  return real.empty() ? all : real;
}

std::vector<const TapGroup*> TapRun::watched_groups() const {
  std::vector<const TapGroup*> groups;
  for (const std::size_t index : groups_that_count()) groups.push_back(&folder_.groups()[index]);
  if (folder_.undecided() != nullptr) groups.push_back(folder_.undecided());
  return groups;
}

std::optional<Finding> TapRun::find_hang() const {
  if (is_abandoned_) return std::nullopt;
  for (const TapGroup* group : watched_groups()) {
    if (auto hang = find_stuck_group(*group, folder_.notes(), *options_)) return hang;
  }
  return std::nullopt;
}

bool TapRun::is_idle() const {
  return has_compared_steps() && std::ranges::all_of(folder_.groups(), &TapGroup::is_idle);
}

bool TapRun::has_compared() const { return has_compared_steps() || tokens_.has_reached_bound(); }

bool TapRun::has_compared_steps() const {
  return std::ranges::any_of(groups_that_count(), [this](std::size_t index) {
    const StepJudge& judge = judges_[index];
    return (folder_.groups()[index].ranks().size() > 1 && judge.steps_checked() > 0) ||
           (archive_.baseline && archive_.baseline->steps_compared(judge.group()) > 0);
  });
}

void TapRun::note_interruption() {
  constexpr Seconds kLongerThanAnyTap{5};
  if (!error_ && folder_.notes().has_crashed)
    error_.emplace(ExitCode::failed,
                   "interrupted after " + folder_.notes().engine + " had crashed");
  for (const TapGroup* group : watched_groups()) {
    const bool is_at_rest = group->is_idle() && !group->waits_between_steps();
    if (error_ || is_at_rest || group->silence() < kLongerThanAnyTap) continue;
    error_.emplace(ExitCode::failed,
                   fmt::format("interrupted after {:.0f} s without progress; {}",
                               group->silence().count(), describe_last_places(*group)));
  }
}

void TapRun::finish(EngineEnding ending) {
  while (look()) {
  }
  if (is_abandoned_) return;
  for (const TapGroup* group : watched_groups()) {
    const auto is_unfinished = [](const StepReader* reader) {
      return reader != nullptr && reader->has_unfinished_step();
    };
    if (ending == EngineEnding::failed || folder_.notes().has_crashed ||
        std::ranges::any_of(group->readers(), is_unfinished))
      last_places_ += "; " + describe_last_places(*group);
  }
  guard([&] {
    for (std::size_t index = 0; index < judges_.size(); ++index) {
      StepJudge& judge = judges_[index];
      judge.add(folder_.groups()[index].finish(ending,
                                               [&](const GroupStep& step) { judge.judge(step); }));
      if (archive_.baseline && ending == EngineEnding::succeeded)
        judge.add(archive_.baseline->check_length(judge.group(), judge.last_step()));
    }
    if (archive_.digests && ending == EngineEnding::succeeded) archive_.digests->close();
  });
  if (!error_ && ending != EngineEnding::failed) require_all_checked(ending);
}

}  // namespace lockstep
