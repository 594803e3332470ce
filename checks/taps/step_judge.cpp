#include "checks/taps/step_judge.hpp"

#include <fmt/format.h>
#include <algorithm>
#include "base/number.hpp"

namespace lockstep {
namespace {

bool has_more_than_inputs(const GroupStep& step) {
  for (std::size_t index = 0; index < step.size(); ++index) {
    const TapRole role = step.place(index).role;
    if (role == TapRole::output || role == TapRole::summed || role == TapRole::shared) return true;
  }
  return false;
}

}  // namespace

void StepJudge::judge(const GroupStep& step) {
  const bool was_clean = findings_.empty();
  const bool is_aside = step.of(0).is_aside();
  std::vector<TapOutcome> outcomes(step.size());
  std::optional<Finding> difference = agreement_.check(step, outcomes);
  std::optional<Finding> parting = difference ? std::nullopt : step.parting();
  const bool has_parted = parting.has_value();
  add(difference ? std::move(difference) : std::move(parting));
  add(check_finite(step, outcomes));
  if (archive_->baseline && !is_aside) add(archive_->baseline->check(group_, step, outcomes));

  mapper_.add(step, outcomes, has_parted);
  store(step, outcomes, was_clean && !findings_.empty());
  if (is_aside) return;
  last_step_ = step.number();
  ++(!step.is_whole()             ? steps_cut_short_
     : has_more_than_inputs(step) ? steps_checked_
                                  : steps_without_taps_);
}

void StepJudge::add(std::optional<Finding> finding) {
  if (!finding || std::ranges::count(findings_, finding->check, &Finding::check) > 0) return;
  finding->case_name = group_;
  findings_.push_back(std::move(*finding));
}

void StepJudge::store(const GroupStep& step, std::span<const TapOutcome> outcomes,
                      bool has_first_finding) {
  StepArchive& archive = *archive_;
  if (!archive.digests) {
    std::filesystem::create_directories(archive.folder);
    if (!archive.key) archive.key.emplace();
    archive.digests.emplace(archive.folder / kDigestsName, *archive.key);
  }
  if (!step.of(0).is_aside()) archive.digests->add(group_, step);

  // A race need not come back at the same step.
  if (!archive.keep || (step.number() != archive.keep->step && !has_first_finding)) return;
  const auto folder = archive.folder / fmt::format("kept{}", archive.kept.size());
  KeptStep kept = write_kept_tensors(step, outcomes, folder);
  if (!kept.files.empty()) archive.kept.push_back(std::move(kept));
}

std::vector<std::string> StepJudge::gaps() const {
  std::vector<std::string> gaps;
  const auto tell = [&gaps](std::int64_t count, std::string_view noun, std::string_view text) {
    if (count > 0) gaps.push_back(fmt::format(fmt::runtime(text), counted(count, noun)));
  };
  if (const auto layers = agreement_.layers_taken_for_sharded(); !layers.empty()) {
    gaps.push_back(fmt::format(
        "the outputs of {}, which differed on all ranks from the start (taken for shards)",
        names_in(layers)));
  }
  if (agreement_.has_seen_scatter())
    gaps.emplace_back(
        "the residual stream and its norms, but for the weights of some, where the ranks may each "
        "have a part of the sequence");
  tell(steps_cut_short_, "step", "the rest of {} that did not run to the end");
  tell(steps_without_taps_, "step", "{} in which only the inputs were tapped");
  if (archive_->baseline) {
    tell(steps_checked_ - archive_->baseline->steps_compared(group_), "step",
         "{} against the baseline (it has nothing to compare there)");
  }
  return gaps;
}

}  // namespace lockstep
