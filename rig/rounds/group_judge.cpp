#include "rig/rounds/group_judge.hpp"

#include <algorithm>
#include <bitset>
#include <utility>
#include "checks/drain_log.hpp"
#include "lockstep/events.hpp"
#include "rig/rounds/agreement.hpp"
#include "rig/rounds/feed.hpp"

namespace lockstep {
namespace {

int checking_threads(const Group& group) {
  constexpr int kMost = 16;
  return std::clamp(usable_cores() / group.ranks_on_host(), 1, kMost);
}

}  // namespace

GroupJudge::GroupJudge(const RoundOptions& options, const Group& group, Backend& backend,
                       const Promise& promise)
    : options_(&options),
      group_(&group),
      backend_(&backend),
      promise_(promise),
      threads_(checking_threads(group)) {}

void GroupJudge::begin(const Case& of) {
  if (of.markov != markov_ || of.vocab_size != oracle_->vocab_size()) {
    prover_.reset();
    markov_ = of.markov;
    oracle_.emplace(OracleModel{of.vocab_size, markov_->rank, markov_->in, markov_->out}, promise_);
  }
  case_ = &of;
  judge_ = Judge(&*oracle_);
  accept_judge_.reset();
  if (of.requests && group_->rank() == 0) accept_judge_.emplace(of);
}

Findings GroupJudge::judge(const Window& window) {
  std::vector<RecordedRound> mine;
  for (std::int64_t round = window.first; round < window.end; ++round) {
    if (judge_of(round) == group_->rank())
      mine.push_back({round, {}, case_->inputs(round), is_due_for_oracle(round)});
  }
  std::vector<std::vector<Bytes>> received;
  received.reserve(window.variants.size());
  for (const Window::Records& own : window.variants) received.push_back(deal(window, own, mine));

  group_->pulse().enter(Phase::check, window.end - 1);
  const char* request = window.request.c_str();
  const events::Stage stage("checks");
  events::Phase phase("check", request);
  prove_supports(mine);
  for (RecordedRound& round : mine) {
    // The oracle can take long over one large round, so each position is a sign of life.
    round.inputs->logits = [this, logits = round.inputs->logits](auto... arguments) {
      group_->pulse().beat();
      logits(arguments...);
    };
  }
  Findings findings = judge_.judge(mine, std::bind_front(&ThreadPool::for_each_index, &threads_));
  keep_earliest(findings, window.loud_calls);
  if (accept_judge_) follow_requests(window);

  events::emit("findings", request, {}, LOCKSTEP_MARK_SEND);
  findings = merge_findings(*group_, findings);
  events::emit("findings", request, {}, LOCKSTEP_MARK_RECEIVE);
  pool_coverage(mine);
  emit_verdicts(window, findings);
  if (!findings.empty()) phase.fail();
  last_round_ = window.end - 1;
  return findings;
}

bool GroupJudge::is_due_for_oracle(std::int64_t round) const {
  return options_->oracle_every > 0 && round % options_->oracle_every == 0;
}

/// The oracle's rounds go to the ranks in turn too, whatever numbers they have.
int GroupJudge::judge_of(std::int64_t round) const {
  std::int64_t turn = is_due_for_oracle(round) ? round / options_->oracle_every : round;
  // Draws are compared with those of the round before, which a judge must then have had.
  if (promise_.level == PromiseLevel::sampled) turn /= 2;
  return static_cast<int>(turn % group_->size());
}

/// Sends each record, with the history before it, to its round's judge. The observations that this
/// adds to `mine` point into what it returns.
std::vector<Bytes> GroupJudge::deal(const Window& window, const Window::Records& own,
                                    std::vector<RecordedRound>& mine) const {
  std::vector<Bytes> parts(group_->size());
  History history = own.history;
  for (std::int64_t round = window.first; const Snapshot& snapshot : own.rounds) {
    Bytes& part = parts[judge_of(round++)];
    history.write(part);
    const auto record = snapshot.slot.first(snapshot.layout->bytes());
    part.insert(part.end(), record.begin(), record.end());
    history.remember(snapshot);
  }

  const events::Stage stage("rounds");
  const char* request = window.request.c_str();
  const std::size_t bytes = own.rounds.size() * own.rounds.front().slot.size();
  events::emit("records", request, {{"variant", own.variant}, {"bytes", bytes}},
               LOCKSTEP_MARK_SEND);
  std::vector<Bytes> received =
      group_->all_to_all(std::vector<std::span<const std::byte>>(parts.begin(), parts.end()));
  events::emit("records", request, {{"variant", own.variant}}, LOCKSTEP_MARK_RECEIVE);

  std::vector<std::span<const std::byte>> unread(received.begin(), received.end());
  for (RecordedRound& round : mine) {
    const Layout* layout = own.rounds[round.number - window.first].layout;
    Observation& observation = round.variants.emplace_back(Observation{{}, own.variant, own.split});
    for (std::span<const std::byte>& rest : unread) {
      observation.before.push_back(History::read(rest));
      observation.ranks.push_back({layout, rest.first(layout->bytes())});
      rest = rest.subspan(layout->bytes());
    }
  }
  return received;
}

void GroupJudge::prove_supports(std::span<RecordedRound> rounds) {
  // Below `exact` there is no one support. Logits from a file would take as long to upload.
  const auto recipe = case_->source->recipe();
  if (backend_->kind() != BackendKind::cuda || !options_->oracle_on_gpu ||
      promise_.level != PromiseLevel::exact || !recipe) {
    return;
  }
  threads_.for_each_index(rounds.size(), [&](std::size_t index) {
    RecordedRound& round = rounds[index];
    // The GPU is under test too, so the first two rounds are left to the host alone.
    if (!round.oracle_is_due || round.number / options_->oracle_every < 2) return;
    round.claims =
        claims_in(round.variants.front().ranks.front(), *oracle_, *round.inputs, round.number);
  });

  Device& device = backend_->device();
  std::vector<ClaimedSupport*> claims;
  const auto prove = [&] {
    if (!prover_)
      prover_ = make_gpu_support_prover(device, oracle_->scorer().model(), promise_.support);
    prover_->prove(std::exchange(claims, {}), made_up_logits_on_gpu(device, *recipe));
    group_->pulse().beat();
  };
  for (RecordedRound& round : rounds) {
    for (ClaimedSupport& claim : round.claims) {
      claims.push_back(&claim);
      if (claims.size() == SupportProver::kMostClaims) prove();
    }
  }
  if (!claims.empty()) prove();
}

void GroupJudge::follow_requests(const Window& window) {
  for (std::size_t which = 0; which < window.variants.size(); ++which) {
    for (std::int64_t round = window.first;
         const Snapshot& snapshot : window.variants[which].rounds) {
      accept_judge_->add(which, round++, snapshot);
      group_->pulse().beat();
    }
  }
}

void GroupJudge::pool_coverage(std::span<const RecordedRound> rounds) {
  struct Coverage {
    std::bitset<kChecks.size()> checks;
    bool has_live_row;
  };
  const auto is_live = [](const RecordedRound& round) { return round.inputs->live_rows > 0; };
  Coverage own{{}, std::ranges::any_of(rounds, is_live)};
  for (const Check check : judge_.checks_run()) own.checks.set(static_cast<std::size_t>(check));
  if (accept_judge_) {
    for (const Check check : accept_judge_->by_variant().front().checks_run())
      own.checks.set(static_cast<std::size_t>(check));
  }
  for (const auto& [checks, has_live_row] : group_->gather(own)) {
    has_had_live_row_ = has_had_live_row_ || has_live_row;
    for (std::size_t index = 0; index < checks.size(); ++index) {
      if (checks[index]) checks_run_.insert(static_cast<Check>(index));
    }
  }
}

/// The verdict is the window's: a check keeps its earliest finding, whichever variant has it.
void GroupJudge::emit_verdicts(const Window& window, const Findings& findings) const {
  for (const Window::Records& own : window.variants) {
    DrainLog log;
    for (const Snapshot& snapshot : own.rounds) log.add(snapshot);
    emit_verdict(group_->gather(log), window.request, own.variant, findings);
  }
}

GroupJudge::TokenVerdict GroupJudge::test_tokens(const std::vector<std::string>& variants,
                                                 double false_alarm_rate) const {
  if (!case_->requests && promise_.level != PromiseLevel::sampled) return {};
  TokenVerdict all;
  for (std::size_t which = 0; which < variants.size(); ++which) {
    auto [findings, summary] =
        test_variant(which, false_alarm_rate / static_cast<double>(variants.size()));
    for (Finding& finding : findings) finding.variant = variants[which];
    keep_earliest(all.findings, findings);
    if (summary) (all.summary ? *all.summary : all.summary.emplace()).join(*summary);
  }
  all.findings = merge_findings(*group_, all.findings);
  return all;
}

/// Only rank 0's findings and cause are whole.
GroupJudge::TokenVerdict GroupJudge::test_variant(std::size_t which,
                                                  double false_alarm_rate) const {
  TokenVerdict verdict;
  LosslessSummary summary;
  if (accept_judge_) {
    verdict.findings = accept_judge_->by_variant()[which].findings(false_alarm_rate);
    summary = accept_judge_->by_variant()[which].summary(verdict.findings);
  }
  if (case_->requests) {
    summary.tokens = group_->gather(summary.tokens).front();
    summary.bound = group_->gather(summary.bound).front();
  } else {
    DrawCounts draws;
    for (const DrawCounts& share : group_->gather(judge_.draws(which))) draws += share;
    summary = draws.summary();
    if (auto finding = check_draws(draws, promise_, false_alarm_rate))
      verdict.findings.emplace_back(*finding).round = last_round_;
  }
  if (summary.tokens > 0 || !summary.cause.empty()) verdict.summary = summary;
  return verdict;
}

std::vector<RoundState> GroupJudge::states_around(const Finding& finding,
                                                  const Window& window) const {
  const auto own = std::ranges::find(window.variants, finding.variant, &Window::Records::variant);
  const std::int64_t found = finding.round.value_or(window.first);
  std::vector<RoundState> states;
  for (std::int64_t round = std::max(found - RoundState::kReach, window.first);
       own != window.variants.end() && round < std::min(found + RoundState::kReach + 1, window.end);
       ++round) {
    const Snapshot& snapshot = own->rounds[round - window.first];
    const std::vector<Bytes> slots = group_->gather_bytes(snapshot.slot);
    Snapshots ranks;
    for (const Bytes& slot : slots) ranks.push_back({snapshot.layout, slot});
    states.emplace_back(round, ranks);
  }
  return states;
}

}  // namespace lockstep
