#include "rig/check/check_run.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/number.hpp"
#include "rig/workloads/requests.hpp"

namespace lockstep {
namespace {

/// Why the run lacks it; empty if it doesn't.
std::string why_lacking(const std::string& required, const Result& result) {
  if (const auto check = check_named(required)) {
    const auto reason = result.why_skipped(*check);
    if (*check >= Check::support && !result.has_accept_step()) return "no accept step is checked";
    return reason ? "that check is skipped: " + *reason : "";
  }
  if (result.gpus.empty()) {
    return "the run is on the host" + (result.why_host.empty() ? "" : ": " + result.why_host);
  }
  if (required == "two-gpus" && count_distinct(result.gpus) == 1)
    return result.ranks == 2 ? "both ranks have the same GPU" : "the group has one GPU";
  // With a GPU each the ranks run at once, which is all that MPS is for.
  const bool takes_turns = shares_gpu(result.gpus) && !result.mps;
  return required == "mps" && takes_turns ? "the ranks share a GPU, and do not run under MPS" : "";
}

constexpr const char* kOneVariant = "none was given, and there is only one link, mode and split";

/// Without a recorded run, `baseline` has only a case's variants to compare.
bool has_nothing_to_compare(const Case& one, const Matrix& matrix, const Result& result) {
  const bool is_exact = matrix.drafter.promise.level == PromiseLevel::exact;
  const std::size_t splits = is_exact ? one.splits.size() : 1;
  return !matrix.is_gated(one) && result.links.size() * result.modes.size() * splits == 1;
}

void note_baseline_gaps(const Matrix& matrix, Result& result) {
  if (!matrix.drafter.promise.deterministic)
    return result.mark_skipped(Check::baseline, "the drafter does not promise to be deterministic");
  const auto newer = std::ranges::count_if(
      matrix.cases, [&](const Case& one) { return matrix.recorded && !matrix.is_gated(one); });
  if (newer > 0) {
    result.not_checked.push_back(fmt::format(
        "{} against the recorded run (it is older than they are; record a new baseline)",
        counted(newer, "case")));
  }
  const auto alone = std::ranges::count_if(
      matrix.cases, [&](const Case& one) { return has_nothing_to_compare(one, matrix, result); });
  if (alone == std::ssize(matrix.cases)) {
    result.mark_skipped(Check::baseline, kOneVariant);
  } else if (alone > 0) {
    result.not_checked.push_back(
        fmt::format("baseline in {} of the cases (they have one link, mode and split)", alone));
  }
}

void note_gaps_of_verifier(const Matrix& matrix, Result& result) {
  for (const Check check : {Check::oracle, Check::baseline})
    result.mark_skipped(check, "they are a drafter's");
  const FilterRules& rules = matrix.cases.front().requests->promise().filter_rules;
  for (const Filter filter : FilterRules().order) {
    if (!rules.has(filter))
      result.not_checked.push_back(fmt::format("{} (the verifier has none)", name_of(filter)));
  }
  const auto lacks_bound = [](const Case& one) { return !one.bound && one.requests->is_sampled(); };
  if (std::ranges::any_of(matrix.cases, lacks_bound)) {
    result.not_checked.emplace_back(
        "a bias in the cases that have few tokens (name one in --workload, or give --vocab)");
  }
}

std::string describe_largest(const std::vector<Case>& cases) {
  Shape shape{0, 0};
  int vocab_size = 0;
  int markov_rank = 0;
  for (const Case& one : cases) {
    shape = {std::max(shape.batch, one.largest().batch),
             std::max(shape.depth, one.largest().depth)};
    vocab_size = std::max(vocab_size, one.vocab_size);
    markov_rank = std::max(markov_rank, one.markov->rank);
  }
  const Case& fullest = *std::ranges::max_element(cases, {}, &Case::logit_count);
  return fmt::format(
      "sizes above the largest that ran (batch {}, depth {}, vocabulary {}, Markov rank {}, and {} "
      "x {} x {} logits in a round)",
      shape.batch, shape.depth, vocab_size, markov_rank, fullest.largest().batch,
      fullest.largest().depth, fullest.vocab_size);
}

}  // namespace

void list_cases(const Matrix& matrix, std::span<const Case* const> own, Result& result) {
  result.seed = matrix.seed;
  result.cases_skipped = matrix.skipped;
  result.notes.insert(result.notes.end(), matrix.notes.begin(), matrix.notes.end());
  for (const Case* one : own) result.cases.push_back(CaseResult::of(*one));
}

void note_checks_run(const std::set<Check>& checks, bool had_live_row, Result& result) {
  using enum Check;
  const std::string_view kind = result.drafter ? result.drafter->kind() : "drafter";
  for (const Check check : checks) result.mark_run(check);
  for (const Check check : {sticky, error, done, equal, advance, valid, oracle}) {
    const bool needs_live_row = check == valid || check == oracle;
    result.mark_skipped(check, needs_live_row && !had_live_row
                                   ? "no row was live"
                                   : fmt::format("the {} watches no such tensor", kind));
  }
  if (result.has_accept_step()) result.mark_skipped(lossless, "every request was greedy");
}

void require_proof(const CaseOptions& options, bool had_live_row, const std::string& why_unproven,
                   const Result& result) {
  if (!had_live_row) {
    throw UsageError(fmt::format("no row was live in any round, so nothing was checked; raise {}",
                                 options.input.empty() ? "--rounds" : "the input's 'live_rows'"));
  }
  if (!why_unproven.empty()) throw UsageError(why_unproven);
  const auto is_of_outputs = [](Check check) {
    return check <= Check::oracle || check == Check::baseline;
  };
  if (std::ranges::none_of(result.checks_run, is_of_outputs))
    throw UsageError(
        "the drafter promises only that its ranks agree, and one rank has nobody to agree with; "
        "raise --ranks");
}

void note_gaps_of_share(const Matrix& matrix, std::span<const Case* const> own, Result& result) {
  const auto is_alone = [&](const Case* one) {
    return has_nothing_to_compare(*one, matrix, result);
  };
  if (std::ranges::all_of(own, is_alone)) result.mark_skipped(Check::baseline, kOneVariant);
}

void note_gaps(const CheckOptions& options, const Matrix& matrix, Result& result) {
  if (const auto& fault = options.fault) {
    const bool is_on_all = fault->info().victims == Victims::all && options.place.ranks > 1;
    result.notes.push_back(fmt::format("a fault is planted: {}{}", fault->to_text(),
                                       is_on_all ? "; this one is always on every rank" : ""));
  }
  if (const Jitter jitter = options.jitter_of(0); jitter.is_on)
    result.notes.push_back(fmt::format("the ranks are jittered, with the seed {}", jitter.seed));

  const Promise& promise = matrix.drafter.promise;
  if (matrix.drafter.verifier) {
    note_gaps_of_verifier(matrix, result);
  } else if (promise.level == PromiseLevel::agree) {
    for (const Check check : {Check::valid, Check::oracle}) {
      result.mark_skipped(check, "the drafter promises only that its ranks agree");
    }
  } else if (options.rounds.oracle_every == 0) {
    result.mark_skipped(Check::oracle, "it was to take no round");
  } else if (options.rounds.oracle_every > 1) {
    result.not_checked.push_back(fmt::format("oracle in {} of every {} rounds (--oracle-every)",
                                             options.rounds.oracle_every - 1,
                                             options.rounds.oracle_every));
  }
  note_baseline_gaps(matrix, result);
  const auto has_many_draws = [](const Case& one) {
    return one.rounds * one.largest().cells() >= 20'000;
  };
  if (promise.level == PromiseLevel::sampled &&
      std::ranges::none_of(matrix.cases, has_many_draws)) {
    result.not_checked.emplace_back(
        "a small bias in the draws (no case has many; add the workload draws)");
  }
  if (!promise.has_support())
    result.not_checked.emplace_back("the q that it reports (a draw from every id has none)");
  if (!matrix.skipped.empty()) {
    result.not_checked.push_back(fmt::format("{} that the {} does not support",
                                             counted(std::ssize(matrix.skipped), "case"),
                                             matrix.drafter.kind()));
  }
  result.not_checked.push_back(describe_largest(matrix.cases));
  note_gaps_of_place(result);
}

void note_gaps_of_place(Result& result) {
  if (result.ranks == 1) {
    for (const Check check : {Check::equal, Check::link})
      result.mark_skipped(check, "there is one rank");
  }
  if (result.gpus.empty()) {
    result.not_checked.emplace_back("GPU kernels and CUDA graphs (the host backend has none)");
  } else if (count_distinct(result.gpus) == 1) {
    result.not_checked.push_back(
        fmt::format("memory ordering between two GPUs ({})",
                    result.ranks == 1 ? "there is one rank" : "the ranks share one"));
  } else if (!result.links.empty() && !result.has_link(LinkKind::peer)) {
    result.not_checked.emplace_back("memory ordering between two GPUs (the peer link did not run)");
  }
  if (shares_gpu(result.gpus) && !result.mps) {
    result.notes.emplace_back(
        "without MPS the ranks take turns on their GPU, so every exchange waits milliseconds "
        "for a time slice: the run is right, but slow");
  }
}

void enforce_requirements(const CheckOptions& options, const Result& result) {
  if (options.place.mps == MpsUse::on && !result.mps) {
    throw MachineError("--mps on is not met: CUDA did not attach to MPS; --mps auto runs without");
  }
  for (const std::string& required : options.required) {
    const bool is_thinned = required == name_of(Check::oracle) && options.rounds.oracle_every > 1;
    const std::string reason =
        is_thinned ? "--oracle-every leaves rounds out" : why_lacking(required, result);
    if (!reason.empty())
      throw MachineError(fmt::format("--require {} is not met: {}", required, reason));
  }
}

}  // namespace lockstep
