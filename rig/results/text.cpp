#include "rig/results/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>
#include <vector>

#include <fmt/ranges.h>
#include "base/escape.hpp"
#include "base/number.hpp"

namespace lockstep {
namespace {

std::string describe_gpus(const Result& result) {
  const auto& gpus = result.gpus;
  if (gpus.empty()) return result.why_host.empty() ? "no GPU used" : "no GPU available";
  const std::string how = (result.interconnect.empty() ? "" : " over " + result.interconnect) +
                          (result.mps ? " under MPS" : "");
  const std::size_t count = count_distinct(gpus);
  if (gpus.size() == 1) return "one " + gpus[0].name + how;
  if (count == 1)
    return fmt::format("one shared {}{}", gpus[0].name, result.mps ? how : " without MPS");
  if (gpus.size() == 2)
    return fmt::format("two GPUs ({} and {}){}", gpus[0].name, gpus[1].name, how);
  std::set<std::string> names;
  for (const Gpu& gpu : gpus) names.insert(gpu.name);
  return fmt::format("{} GPUs ({}){}", count, fmt::join(names, " and "), how);
}

/// Empty for one pair on one host.
std::string describe_groups(const Result& result) {
  std::string ranks = result.ranks == 2 ? "" : counted(result.ranks, "rank");
  if (result.groups.empty()) return ranks;
  std::set<std::string> hosts;
  for (const GroupResult& group : result.groups)
    hosts.insert(group.hosts.begin(), group.hosts.end());
  hosts.erase("");
  return fmt::format("{}{} on {}", counted(std::ssize(result.groups), word_for_group(result.ranks)),
                     ranks.empty() ? "" : " of " + ranks, counted(std::ssize(hosts), "host"));
}

std::string describe_gaps(const Result& result) {
  std::vector<std::string> gaps = result.not_checked;
  std::set<std::string> reasons;
  for (const SkippedCheck& first : result.checks_skipped) {
    if (!reasons.insert(first.reason).second) continue;
    std::vector<std::string_view> names;
    for (const auto& [check, reason] : result.checks_skipped) {
      if (reason == first.reason) names.push_back(name_of(check));
    }
    gaps.push_back(fmt::format("{} ({})", fmt::join(names, ", "), first.reason));
  }
  std::string text = gaps.empty() ? "" : "Not checked:\n";
  for (const std::string& gap : gaps) text += fmt::format("  {}\n", escape_terminal(gap));
  return text;
}

/// Messages hold users' text, which stays text in a fence that nothing in it can close.
std::string fenced(const std::string& lines) {
  std::string fence = "```";
  while (lines.find(fence) != std::string::npos) fence += '`';
  return fmt::format("{0}text\n{1}{0}\n", fence, lines);
}

/// A case is left out if one with as many columns has a closer bound.
std::string describe_wider_bounds(const Result& result, int vocab_size) {
  std::vector<const CaseResult*> wider;
  for (const CaseResult& one : result.cases) {
    if (one.lossless && one.vocab_size > vocab_size) wider.push_back(&one);
  }
  std::ranges::sort(wider, {}, [](const CaseResult* one) {
    return std::pair(-one->vocab_size, one->lossless->bound);
  });
  std::vector<std::string> parts;
  for (double closest = INFINITY; const CaseResult* one : wider) {
    if (one->lossless->bound >= closest) continue;
    closest = one->lossless->bound;
    parts.insert(parts.begin(), fmt::format("{} at {}", one->lossless->bound_text(),
                                            with_commas(one->vocab_size)));
  }
  if (parts.empty()) return "";
  return fmt::format("At larger vocabularies the bound is {}.\n", fmt::join(parts, "; "));
}

}  // namespace

std::string describe_setting(const Result& result) {
  if (result.backend.empty()) return "no backend started";
  std::vector<std::string> parts{result.backend + " backend"};
  if (std::string groups = describe_groups(result); !groups.empty())
    parts.insert(parts.begin(), std::move(groups));
  if (!result.links.empty()) {
    parts.push_back(fmt::format("{} link{}", fmt::join(result.links, " and "),
                                result.links.size() > 1 ? "s" : ""));
  }
  if (!result.modes.empty()) parts.push_back(fmt::to_string(fmt::join(result.modes, " and ")));
  parts.push_back(describe_gpus(result));
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string describe_drafter(const Result& result) {
  if (!result.drafter || result.drafter->source.empty()) return "";
  const Claims& drafter = *result.drafter;
  std::string text = fmt::format("{} {} (SHA-256 {:.12}) {}\n", drafter.kind(),
                                 escape_terminal(drafter.name), drafter.sha256,
                                 drafter.verifier ? "takes " + drafter.verifier->describe()
                                                  : "promises " + drafter.promise.describe());
  for (const auto& [name, reason] : result.cases_skipped)
    text += fmt::format("skip  {}: {}\n", name, escape_lines(reason));
  return text;
}

std::string describe_case(const Result& result, const CaseResult& one) {
  std::size_t width = 0;
  for (const CaseResult& other : result.cases) width = std::max(width, other.name.size());
  std::string line =
      fmt::format("{}  {:<{}}  vocab {:>7}  {:>6} round{} {:6.2f} s",
                  one.verdict == Verdict::pass ? "pass" : "FAIL", one.name, width, one.vocab_size,
                  one.rounds_checked, one.rounds_checked == 1 ? " " : "s", one.seconds);
  if (one.variants.size() > 1) line += fmt::format("  {} variants", one.variants.size());
  if (one.lossless && result.has_accept_step())
    line += fmt::format("  {:>7} tokens", with_commas(one.lossless->tokens));
  const auto first = std::ranges::find(result.findings, one.name, &Finding::case_name);
  if (first != result.findings.end()) {
    line += fmt::format("  {}", name_of(first->check));
    if (first->round) line += fmt::format(" in round {}", *first->round);
  }
  return line + '\n';
}

std::string describe_step_finding(const Finding& finding) {
  const std::string step = finding.round ? with_commas(*finding.round) : "";
  std::string message = escape_terminal(finding.message);
  if (const std::size_t at = message.find("; "); at != std::string::npos)
    message.replace(at, 2, "\n      ");
  return fmt::format("FAIL  {}{}\n", step.empty() ? "" : "step " + step + ": ", message);
}

std::string describe_ending(const Result& result, const std::filesystem::path& result_file) {
  const bool passed = result.verdict == Verdict::pass;
  const bool has_steps = result.has_only_steps();
  std::string text =
      '\n' + (passed || has_steps ? describe_gaps(result) : describe_findings(result.findings));
  if (has_steps) {
    for (const Finding& finding : result.findings) text += describe_step_finding(finding);
  }
  if (const CaseResult* one = result.case_of_tokens(); passed && one != nullptr) {
    text += fmt::format("Bound: {}{}.\n", one->lossless.value().describe_bound(),
                        result.cases.size() > 1 ? " of " + escape_terminal(one->name) : "");
    text += describe_wider_bounds(result, one->vocab_size);
  }
  if (!result_file.empty())
    text += fmt::format("Result: {}\n", escape_terminal(result_file.string()));

  const auto ended = std::ranges::count_if(
      result.cases, [](const CaseResult& one) { return one.verdict.has_value(); });
  const std::string cases = counted(std::ssize(result.cases), has_steps ? "group" : "case");
  const bool needs_no_backend = result.backend.empty() && !result.cases.empty();
  const bool is_token_file = needs_no_backend && result.cases[0].workload == kTokensWorkload;
  const char* unit = has_steps ? "step" : is_token_file ? "row" : "round";
  text += fmt::format(
      "{}: {} checked in {}{}\n", passed ? "PASS" : "FAIL", counted(result.rounds_checked(), unit),
      ended == std::ssize(result.cases) ? cases : fmt::format("{} of {}", ended, cases),
      needs_no_backend ? "" : "; " + describe_setting(result));
  return result.replay.empty() || has_steps
             ? text
             : fmt::format("{}Replay: {}\n", text, escape_terminal(result.replay));
}

std::string to_markdown(const Result& result) {
  std::string words = describe_drafter(result);
  if (result.verdict == Verdict::error) words += "error: " + escape_lines(result.error) + '\n';
  if (result.verdict == Verdict::unchecked) words += "Nothing was checked (--no-checks).\n";
  if (result.has_ending()) words += describe_ending(result, {}).substr(1);
  std::string text = fmt::format("## Lockstep: {}\n\n{}", name_of(result.verdict), fenced(words));
  if (!result.cases.empty())
    text += "\n| case | verdict | rounds checked | seconds |\n|---|---|--:|--:|\n";
  for (const CaseResult& one : result.cases) {
    text +=
        fmt::format("| {} | {} | {} | {:.2f} |\n", escape_markdown(one.name),
                    one.verdict ? name_of(*one.verdict) : kNotRun, one.rounds_checked, one.seconds);
  }
  for (const SkippedCase& skipped : result.cases_skipped)
    text += fmt::format("| {} | skipped | | |\n", escape_markdown(skipped.name));
  if (!result.groups.empty()) {
    text +=
        fmt::format("\n| {} | hosts | seed | verdict | rounds checked |\n|--:|---|--:|---|--:|\n",
                    word_for_group(result.ranks));
  }
  for (int index = 0; const GroupResult& group : result.groups) {
    text += fmt::format("| {} | {} | {} | {} | {} |\n", index++,
                        escape_markdown(fmt::to_string(fmt::join(group.hosts, ", "))), group.seed,
                        name_of(group.verdict), group.rounds_checked);
  }
  return text;
}

}  // namespace lockstep
