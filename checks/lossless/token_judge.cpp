#include "checks/lossless/token_judge.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <utility>
#include "base/number.hpp"

namespace lockstep {
namespace {

constexpr double kShareOfAcceptance = 0.05;  // Of the false alarms.
constexpr double kRoundingOfChances = 1e-4;

}  // namespace

bool has_cause(const Finding& finding) {
  return finding.check == Check::support || finding.check == Check::lossless;
}

void TokenJudge::add(const Emission& emission) {
  last_round_ = emission.round;
  std::vector<Draw> draws(emission.tokens.size());
  RoundSoFar so_far;
  for (std::size_t position = 0; position < draws.size(); ++position) {
    const auto& [row, id, part] = emission.tokens[position];
    if (id >= row->vocab_size()) {
      refuse(emission, position,
             fmt::format("{} is outside the vocabulary of {}", name(id), row->vocab_size()));
      continue;
    }
    const Weighing& weighing = row->weigh(id, part);
    ++tokens_seen_;
    if (!weighing.is_possible && impossible_++ == 0)
      keep(Check::support, emission, position, name(id) + ' ' + row->why_impossible(id));
    if (row->is_greedy()) continue;
    draws[position] = {weighing.share, part};
    if (part != RoundPart::later) so_far = {.is_bonus = part == RoundPart::bonus};
    so_far =
        row->add_odds(id, weighing, so_far, so_far.is_bonus ? odds_of_bonus_ : odds_of_verified_);
    const auto [least, most] = row->chance_at_cut();
    at_cuts_.add(weighing.is_possible && !weighing.share ? 1 : 0, least * (1 - kRoundingOfChances),
                 std::min(most * (1 + kRoundingOfChances), 1.0));
  }
  draws_.add(emission.request, draws);
}

void TokenJudge::add_step(Emission emission, std::span<const TargetRow* const> rows,
                          std::span<const std::int64_t> drafts,
                          std::span<const std::int64_t> output) {
  const std::size_t count = std::ranges::find(output, -1) - output.begin();
  const auto refuse_output = [&](std::size_t position, std::string_view what) {
    refuse(emission, position,
           fmt::format("the output [{}] {}; the drafts were [{}]", fmt::join(output, ", "), what,
                       fmt::join(drafts, ", ")));
  };
  for (std::size_t at = 0; at < drafts.size(); ++at) {
    if (drafts[at] < 0 || drafts[at] >= rows[at]->vocab_size())
      return refuse_output(at, "came with a draft that is outside the vocabulary");
  }
  if (count == 0) return refuse_output(0, "does not begin with a token");
  for (std::size_t at = 0; at < output.size(); ++at) {
    if (at >= count && output[at] != -1) return refuse_output(at, "goes on after its padding");
    if (output[at] < -1) return refuse_output(at, "is padded with another number than -1");
    if (at + 1 < count && output[at] != drafts[at])
      return refuse_output(at, "goes on after a token that is not the draft");
    const auto part = at == 0 ? RoundPart::first : RoundPart::later;
    if (at < count)
      emission.tokens.push_back(
          {rows[at], output[at], at == drafts.size() ? RoundPart::bonus : part});
  }
  add(emission);

  double expected = 0;
  for (double reached = 1; const TargetRow* row : rows.first(drafts.size()))
    expected += reached *= row->acceptance();
  const auto depth = static_cast<double>(drafts.size());
  accepted_.add(static_cast<double>(count - 1) / depth, expected / depth * (1 - kRoundingOfChances),
                1);
}

void TokenJudge::refuse(const Emission& emission, std::size_t position, std::string message) {
  keep(Check::valid, emission, position, std::move(message));
}

void TokenJudge::keep(Check check, const Emission& emission, std::size_t position,
                      std::string message) {
  if (std::ranges::count(findings_, check, &Finding::check) > 0) return;
  findings_.push_back({.check = check,
                       .message = std::move(message),
                       .round = emission.round,
                       .row = emission.row,
                       .position = static_cast<int>(position),
                       .tensor = "tokens"});
}

std::string TokenJudge::name(std::int64_t token) const {
  return tokens_ == Tokens::are_named ? fmt::format("the token {}", token) : "a token";
}

bool TokenJudge::has_every_token() const {
  return std::ranges::count(findings_, Check::valid, &Finding::check) == 0;
}

std::string TokenJudge::known_cause() const {
  if (!has_every_token()) return "";
  if (has_one_prompt_) return "different requests share their noise, if only this workload fails";
  return name_cause(odds_of_verified_, odds_of_bonus_, rules_);
}

Findings TokenJudge::findings(double false_alarm_rate) const {
  Findings findings = findings_;
  for (const auto& finding : {test_tokens(false_alarm_rate * (1 - kShareOfAcceptance)),
                              test_acceptance(false_alarm_rate * kShareOfAcceptance)}) {
    if (finding && has_every_token()) findings.emplace_back(*finding).round = last_round_;
  }
  std::string cause = known_cause();
  for (Finding& finding : findings) {
    if (finding.check == Check::support) {
      finding.message += fmt::format("; {} of {} tokens were impossible", with_commas(impossible_),
                                     with_commas(tokens_seen_));
    }
    if (!cause.empty() && has_cause(finding))
      finding.message += "; likely cause: " + std::exchange(cause, {});
  }
  return findings;
}

std::optional<Finding> TokenJudge::test_tokens(double false_alarm_rate) const {
  auto [of_points, finding] = draws_.counts().accuse({"p", "by q/p"});
  finding.check = Check::lossless;
  MeanEvidence evidence;
  evidence.add(0.88, of_points.log());
  if (evidence.add(0.02, at_cuts_.log_evidence())) {
    const auto percent = [this](double count) { return 100 * count / at_cuts_.trials; };
    finding = {.check = Check::lossless,
               .message = fmt::format(
                   "{:.2f}% of {} tokens were those that tie at a filter's cut, where {:.2f}% to "
                   "{:.2f}% belong",
                   percent(at_cuts_.hits), with_commas(static_cast<std::int64_t>(at_cuts_.trials)),
                   percent(at_cuts_.least), percent(at_cuts_.most)),
               .tensor = "tokens"};
  }
  // An impossible token has already said more than the suspects can.
  std::optional<std::size_t> accuser;
  for (const OddsBySuspect* odds : {&odds_of_verified_, &odds_of_bonus_}) {
    for (std::size_t suspect = 0; suspect < kSuspects && impossible_ == 0; ++suspect) {
      for (const double log_odds : {odds->at(suspect).always, odds->at(suspect).half_the_time}) {
        if (evidence.add(0.1 / (4 * kSuspects), log_odds)) accuser = suspect;
      }
    }
  }
  if (!evidence.raises_alarm(false_alarm_rate)) return std::nullopt;
  if (!accuser) return finding;

  // It was the suspect that raised the alarm, and the worst of many events may be noise.
  constexpr double kTellingEvidence = 3;
  const bool is_named = !known_cause().empty();
  if (of_points.log() < kTellingEvidence) {
    finding = {
        .check = Check::lossless, .message = "the tokens do not follow p", .tensor = "tokens"};
    double misplaced = 0;
    for (const Odds& odds : {odds_of_verified_.at(*accuser), odds_of_bonus_.at(*accuser)})
      misplaced += odds.always > 0 ? odds.misplaced : 0;
    if (is_named) {
      finding.message +=
          fmt::format(", by about {:.2g} in total variation", misplaced / at_cuts_.trials);
    }
  }
  if (!is_named) {
    finding.message += fmt::format("; no known fault fits exactly, and the nearest is that {}",
                                   describe_suspect(static_cast<Suspect>(*accuser), rules_));
  }
  return finding;
}

std::optional<Finding> TokenJudge::test_acceptance(double false_alarm_rate) const {
  if (accepted_.log_evidence() < -std::log(false_alarm_rate)) return std::nullopt;
  const double seen = accepted_.hits / accepted_.trials;
  const double expected = accepted_.least / accepted_.trials;
  return Finding{
      .check = Check::accept_rate,
      .message = fmt::format(
          "{:.1f}% of the drafts in {} rows were accepted, and the standard rule accepts {:.1f}%",
          100 * seen, with_commas(static_cast<std::int64_t>(accepted_.trials)), 100 * expected),
      .tensor = "tokens",
      .expected = fmt::to_string(expected),
      .actual = fmt::to_string(seen)};
}

LosslessSummary TokenJudge::summary(const Findings& findings) const {
  LosslessSummary summary = draws_.counts().summary();
  if (std::ranges::any_of(findings, has_cause)) summary.cause = known_cause();
  return summary;
}

std::set<Check> TokenJudge::checks_run() const {
  std::set<Check> checks;
  if (tokens_seen_ > 0 || !findings_.empty()) checks = {Check::valid, Check::support};
  if (has_sampled()) checks.insert(Check::lossless);
  if (accepted_.trials > 0) checks.insert(Check::accept_rate);
  return checks;
}

}  // namespace lockstep
