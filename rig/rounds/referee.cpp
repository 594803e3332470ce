#include "rig/rounds/referee.hpp"

#include <algorithm>
#include <utility>

#include "rig/rounds/made_up_gpu.hpp"

namespace lockstep {
namespace {

int checking_threads(const Pair& pair) {
  constexpr int kMost = 16;
  return std::clamp(usable_cores() / (pair.on_one_host() ? 2 : 1), 1, kMost);
}

}  // namespace

Referee::Referee(const RunOptions& options, const Pair& pair, Backend& backend, const Case& of,
                 const Promise& promise)
    : options_(&options),
      pair_(&pair),
      backend_(&backend),
      markov_(of.markov),
      oracle_({of.vocab_size, markov_->rank, markov_->in, markov_->out}, promise),
      threads_(checking_threads(pair)) {}

bool Referee::suits(const Case& of) const {
  return of.markov == markov_ && of.vocab_size == oracle_.vocab_size();
}

Findings Referee::judge(const Case& of, std::int64_t first, const Rounds& rounds) {
  const int every = options_->oracle_every;
  std::vector<Hearing> hearings;
  for (std::int64_t round = first; round < first + std::ssize(rounds); ++round) {
    const bool is_due = every > 0 && round % every == 0;
    // The oracle's rounds go to the ranks in turn too, though they may all be even.
    const std::int64_t turn = is_due ? round / every : round;
    if (turn % 2 == pair_->rank()) hearings.push_back({round, of.inputs(round), is_due});
  }
  if (can_audit(of)) {
    threads_.for_each_index(hearings.size(), [&](std::size_t index) {
      Hearing& hearing = hearings[index];
      // The GPU is under test too, so each rank leaves its first round to the host alone.
      if (!hearing.oracle_is_due || hearing.round / every < 2) return;
      hearing.claims = claims_in(rounds[hearing.round - first].front().pair[0], oracle_,
                                 hearing.inputs, hearing.round);
    });
    audit(*of.source->recipe(), hearings);
  }

  threads_.for_each_index(hearings.size(), [&](std::size_t index) {
    Hearing& hearing = hearings[index];
    // The oracle can take long over one large round, so each position is a sign of life.
    hearing.inputs.logits = [this, logits = hearing.inputs.logits](auto... arguments) {
      pair_->pulse().beat();
      logits(arguments...);
    };
    hearing.findings =
        judge_round(oracle_, hearing.inputs, hearing.round, rounds[hearing.round - first],
                    {hearing.oracle_is_due, hearing.claims});
    hearing.claims = {};
  });
  Findings findings;
  for (const Hearing& hearing : hearings) keep_earliest(findings, hearing.findings);
  return findings;
}

/// Below `exact` there is no one support. Logits from a file would take as long to upload.
bool Referee::can_audit(const Case& of) const {
  return backend_->kind() == BackendKind::cuda && options_->oracle_on_gpu &&
         options_->oracle_every > 0 && promise().level == PromiseLevel::exact &&
         of.source->recipe();
}

void Referee::audit(const LogitRecipe& recipe, std::span<Hearing> hearings) {
  Device& device = backend_->device();
  std::vector<ClaimedSupport*> claims;
  const auto prove = [&] {
    if (!auditor_) auditor_ = make_gpu_auditor(device, oracle_.scorer().model(), promise().support);
    auditor_->prove(std::exchange(claims, {}), made_up_logits_on_gpu(device, recipe));
    pair_->pulse().beat();
  };
  for (Hearing& hearing : hearings) {
    for (ClaimedSupport& claim : hearing.claims) {
      claims.push_back(&claim);
      if (claims.size() == Auditor::kMostClaims) prove();
    }
  }
  if (!claims.empty()) prove();
}

}  // namespace lockstep
