#include "checks/live/probe_report.hpp"

#include <fmt/format.h>

#include "base/number.hpp"
#include "checks/json.hpp"

namespace lockstep {

void ProbeReport::add(const std::string& name, const ContextJudge& judge) {
  const Progress progress = judge.progress();
  Context& context = contexts.emplace_back(
      Context{name, static_cast<std::int64_t>(progress.rounds_checked),
              static_cast<std::int64_t>(progress.rounds_for_oracle), !progress.findings.empty()});
  if (judge.has_oracle() && context.rounds_for_oracle < context.rounds_checked) {
    context.gaps.push_back(
        fmt::format("valid and oracle in {} of {} (their inputs were gone, or differed)",
                    context.rounds_checked - context.rounds_for_oracle,
                    counted(context.rounds_checked, "round")));
  }
  if (std::string gap = judge.variety().gap(); !gap.empty()) context.gaps.push_back(std::move(gap));
  checks_run.insert(judge.checks_run().begin(), judge.checks_run().end());
  for (const Finding& finding : progress.findings) findings.emplace_back(finding).case_name = name;
}

std::int64_t ProbeReport::rounds_checked() const {
  std::int64_t rounds = 0;
  for (const Context& context : contexts) rounds += context.rounds_checked;
  return rounds;
}

std::vector<std::string> ProbeReport::gaps() const {
  std::vector<std::string> all;
  for (const Context& context : contexts) {
    for (const std::string& gap : context.gaps)
      all.push_back(fmt::format("in {}, {}", context.name, gap));
  }
  if (was_left_open)
    all.emplace_back("how the engine ended (it never closed its probes, so it may have hung)");
  return all;
}

std::string_view ProbeReport::verdict() const {
  if (!findings.empty()) return "fail";
  return rounds_checked() > 0 ? "pass" : "unchecked";
}

std::string ProbeReport::to_text() const {
  if (verdict() == "unchecked") {
    return is_off ? "UNCHECKED: the probe is off\n"
                  : "UNCHECKED: both ranks have finished no round\n";
  }
  std::int64_t for_oracle = 0;
  for (const Context& context : contexts) for_oracle += context.rounds_for_oracle;
  return fmt::format("{}{}: {} checked in {}{}\n",
                     findings.empty() && !gaps().empty()
                         ? fmt::format("Not checked: {}.\n", fmt::join(gaps(), "; "))
                         : describe_findings(findings),
                     findings.empty() ? "PASS" : "FAIL", counted(rounds_checked(), "round"),
                     counted(std::ssize(contexts), "context"),
                     for_oracle == 0 ? "" : fmt::format(", {} by the oracle", for_oracle));
}

std::string ProbeReport::to_json() const {
  const auto write_context = [](const Context& context) {
    return Json{{"name", context.name},
                {"rounds_checked", context.rounds_checked},
                {"rounds_for_oracle", context.rounds_for_oracle}};
  };
  return dump({{"schema", "lockstep.probe/1"},
               {"verdict", verdict()},
               {"rounds_checked", rounds_checked()},
               {"findings", list_of(findings, write_finding)},
               {"checks_run", list_of(checks_run, [](Check check) { return name_of(check); })},
               {"not_checked", gaps()},
               {"contexts", list_of(contexts, write_context)}},
              2) +
         '\n';
}

}  // namespace lockstep
