#include <fmt/format.h>
#include "base/escape.hpp"
#include "base/number.hpp"
#include "launch/commands/commands.hpp"
#include "launch/verdict/verdict.hpp"

namespace lockstep {

ExitCode run_lossless(const std::filesystem::path& path, const Options& options) {
  return run_bare_command(options.output, 1, [&](const RunFolder& /*folder*/, Result& result) {
    const auto start = Clock::now();
    const TokenFile file(path, options.lossless.settings, options.lossless.rules);
    if (!file.ignored().empty())
      result.notes.push_back("these tensors are ignored: " + some_of(file.ignored()));
    TokenJudge judge(options.lossless.rules);
    ThreadPool threads(usable_cores());
    file.give_to(judge, threads);
    if (judge.checks_run().empty())
      throw UsageError(path.string() + ": every token is negative, and so is padding");

    result.findings = judge.findings(kFalseAlarmRate);
    for (Finding& finding : result.findings) finding.case_name = kTokensWorkload;
    CaseResult& tokens =
        result.cases.emplace_back(CaseResult{.name = std::string(kTokensWorkload),
                                             .workload = std::string(kTokensWorkload),
                                             .vocab_size = file.vocab_size(),
                                             .rounds = file.rows(),
                                             .rounds_checked = file.rows(),
                                             .seconds = since(start).count()});
    if (judge.has_sampled()) tokens.lossless = judge.summary(result.findings);
    if (judge.has_sampled() && !file.has_draft()) {
      result.not_checked.emplace_back(
          "the order by q/p, in which a wrong accept rule shows (the file has no draft_probs)");
    }
    for (const Check check : judge.checks_run()) result.mark_run(check);
    result.mark_skipped(Check::lossless, "every row is greedy");
    for (const CheckInfo& info : kChecks)
      result.mark_skipped(info.check, "a file has nothing for that");

    const double bound = options.cases.bound.value_or(kBoundOfGivenTokens);
    if (result.findings.empty() && tokens.lossless && tokens.lossless->bound > bound)
      throw UsageError(
          tokens.lossless->describe_shortfall(bound) +
          (file.has_draft() ? "; record more" : "; record more, with draft_probs if you can"));
    if (result.findings.empty() && !tokens.lossless && options.cases.bound)
      throw UsageError("every row is greedy, and so gives no bound; leave --bound out");
    tokens.verdict = result.findings.empty() ? Verdict::pass : Verdict::fail;
    result.conclude();
  });
}

}  // namespace lockstep
