// What the taps of a run add to its result.

#include <fmt/format.h>
#include <algorithm>
#include "base/number.hpp"
#include "base/ranks.hpp"
#include "launch/exec/tap_run.hpp"
#include "launch/processes/process.hpp"
#include "launch/verdict/verdict.hpp"

namespace lockstep {
namespace {

void report_setting(const TapGroup& group, Result& result) {
  std::vector<Whereabouts> by_rank;
  for (const StepReader* reader : group.readers())
    by_rank.push_back(reader == nullptr ? Whereabouts{} : reader->whereabouts());
  copy_whereabouts(by_rank, result);
  if (by_rank.size() == 1) result.mark_skipped(Check::equal, "there is one rank");
}

}  // namespace

void TapRun::require_all_checked(EngineEnding ending) {
  const auto refuse = [this](const std::string& message) {
    if (!error_) error_ = UsageError(message);
  };
  // A served engine shuts down with a step in flight, but tells when it has crashed.
  const EngineNotes& notes = folder_.notes();
  if (ending == EngineEnding::succeeded &&
      (notes.engine.empty() ? !last_places_.empty() : notes.has_crashed)) {
    error_.emplace(ExitCode::failed, fmt::format("the command succeeded, but {}{}",
                                                 notes.has_crashed ? notes.engine + " had crashed"
                                                                   : "left a step unfinished",
                                                 last_places_));
  }
  for (const TapGroup& group : folder_.groups()) {
    if (group.may_be_data_parallel()) {
      refuse(
          fmt::format("{} have different inputs and sum no activations, so they may be "
                      "data-parallel; if their inputs must agree, give --ranks {}",
                      group.name(), group.ranks().size()));
    }
    if (group.absent_ranks().empty() || group.absent_ranks() == group.ranks()) continue;
    refuse(fmt::format(
        "{} of {} left no taps; all ranks of a group must run on this host, under this command",
        name_ranks(group.absent_ranks()), group.name()));
  }
  if (archive_.baseline) {
    const std::vector<std::string> groups = archive_.baseline->groups();
    const auto is_compared = [this](std::size_t index) {
      return archive_.baseline->steps_compared(judges_[index].group()) > 0;
    };
    if (std::ranges::none_of(groups_that_count(), is_compared)) {
      refuse(
          fmt::format("no step could be compared with the baseline, which is of {}; run the same "
                      "model on the same ranks",
                      names_in(groups)));
    }
  }
  const bool needs_bound =
      options_->cases.bound || (tokens_.has_sampled() && !has_compared_steps());
  if (needs_bound && !tokens_.has_reached_bound()) {
    refuse(tokens_.describe_shortfall() +
           (tokens_.has_sampled()
                ? "; send more requests, or raise --bound"
                : "; only the sampled requests of a vLLM that speculates are tested"));
  }
  if (archive_.keep && archive_.kept.empty()) {
    refuse(
        fmt::format("--keep kept nothing, since step {} had no tap at {}; name a module as a "
                    "finding does",
                    archive_.keep->step, archive_.keep->module));
  }
}

std::string TapRun::why_nothing_compared() const {
  const EngineNotes& notes = folder_.notes();
  if (!is_offered_ && options_->exec.taps != TapLevel::off)
    return "this installation lacks its folder share/lockstep, which taps need; install it again";
  if (!notes.has_pytorch) return "";
  const auto has_steps = [](const StepJudge& judge) { return judge.steps_checked() > 0; };
  if (folder_.steps_without_group() > 0) {
    return fmt::format(
        "Lockstep saw no all-reduce or all-gather of activations within a module's call{}, so the "
        "ranks may be data-parallel; if they must agree, give their number in --ranks",
        notes.ignored.empty() ? "" : " outside those of --ignore");
  }
  if (std::ranges::any_of(judges_, has_steps)) {
    return "it has one rank; run it tensor-parallel, or give this run's folder to a second run as "
           "its --baseline";
  }
  if (notes.engine.empty())
    return "Lockstep saw no call of a torch.nn.Module that all ranks finished; a compiled "
           "function must call the model itself, and not only its parts";
  return judges_.empty() ? notes.engine + " loaded no model through the functions that are tapped"
                         : notes.engine + " took no step; send it a request";
}

void TapRun::report(Result& result) const {
  if (judges_.empty()) return;
  result.findings.insert(result.findings.end(), findings_.begin(), findings_.end());
  std::vector<std::string> gaps(folder_.notes().gaps.begin(), folder_.notes().gaps.end());
  const bool has_probe = !result.cases.empty();
  for (const std::size_t index : groups_that_count()) {
    const StepJudge& judge = judges_[index];
    const TapGroup& group = folder_.groups()[index];
    const bool has_failed = !judge.findings().empty();
    // An engine that has a probe may also call modules in a way that proves nothing.
    if (!has_failed && !has_compared() && has_probe) return;
    if (judge.steps_checked() == 0 && !has_failed) {
      result.cases_skipped.push_back({group.name(), "no step was finished by all of them"});
      gaps.push_back(group.name() + " (they finished no step)");
      continue;
    }
    result.cases.push_back({.name = group.name(),
                            .workload = std::string(kTapsWorkload),
                            .rounds = judge.steps_checked(),
                            .rounds_checked = judge.steps_checked()});
    if (has_failed || has_compared())
      result.cases.back().verdict = has_failed ? Verdict::fail : Verdict::pass;
    if (result.cases.size() == 1) report_setting(group, result);
    if (group.ranks().size() > 1) {
      result.mark_run(Check::equal);
      result.mark_run(Check::advance);
    }
    result.mark_run(Check::valid);
    if (index == group_of_tokens_) tokens_.report(folder_.notes(), result.cases.back(), result);
    for (std::string& gap : judge.gaps()) gaps.push_back(std::move(gap));
    if (group.unshared_steps() > 0)
      gaps.push_back(counted(group.unshared_steps(), "step") +
                     " that the ranks did not take together");
  }
  for (const std::string& pattern : options_->exec.ignored) {
    if (folder_.notes().ignored.contains(pattern)) {
      gaps.push_back(fmt::format("the modules that --ignore {} names", pattern));
    } else {
      result.notes.push_back(fmt::format("--ignore {} names no module", pattern));
    }
  }
  if (folder_.steps_without_group() > 0)
    gaps.emplace_back("the steps of ranks that are in no tensor-parallel group");
  if (archive_.baseline) {
    result.mark_run(Check::baseline);
    for (const std::string& group : archive_.baseline->groups()) {
      if (std::ranges::count(judges_, group, &StepJudge::group) == 0)
        gaps.push_back(group + " of the baseline (this run has no such group)");
    }
  } else {
    gaps.emplace_back("faults within a shard, and those that all ranks share (give --baseline)");
    result.mark_skipped(Check::baseline, "none was given");
  }
  for (const std::string& gap : gaps) {
    if (std::ranges::count(result.not_checked, gap) == 0) result.not_checked.push_back(gap);
  }
  if (!folder_.notes().engine.empty())
    result.notes.push_back("attached to " + folder_.notes().engine);
  report_files(result);
}

void TapRun::report_files(Result& result) const {
  if (!archive_.digests) return;
  std::vector<StepMap> maps;
  for (const std::size_t index : groups_that_count()) maps.push_back(judges_[index].map());
  replace_file(archive_.folder / kStepMapsName, to_json(maps));

  if (!archive_.key->is_lasting()) {
    result.notes.push_back(
        fmt::format("this run can't be a --baseline, since no key for its digests could be stored; "
                    "set {} to a secret",
                    DigestKey::kVariable));
  } else if (const auto step = archive_.digests->full_at()) {
    result.notes.push_back(
        fmt::format("as a --baseline, this run has the steps before step {}", *step));
  }
  for (const KeptStep& kept : archive_.kept) {
    std::vector<std::string> words{"diff"};
    words.insert(words.end(), kept.files.begin(), kept.files.end());
    for (const std::string& name : kept.sharded)
      words.insert(words.end(), {"--role", name + "=ignore"});
    result.notes.push_back(
        kept.files.size() == 1
            ? fmt::format("the tensors of step {} are in {}", kept.step,
                          kept.files.front().string())
            : fmt::format("the tensors of step {} are kept; compare them with: {}", kept.step,
                          shell_command(own_command(words))));
  }
}

std::vector<std::string> TapRun::arguments_to_keep() const {
  const auto has_place = [](const Finding& finding) { return finding.tensor.ends_with(')'); };
  const auto first = std::ranges::find_if(findings_, has_place);
  if (first == findings_.end() || !archive_.kept.empty()) return {};
  Settings settings = options_->as_given;
  for (const char* name : {"--out", "--junit"}) settings.erase(name);
  settings["--keep"] = fmt::format("{}:{}", first->round.value_or(0),
                                   first->tensor.substr(0, first->tensor.find(" (")));
  return arguments_for("exec", settings);
}

}  // namespace lockstep
