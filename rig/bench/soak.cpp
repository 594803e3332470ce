#include "rig/bench/soak.hpp"

#include <algorithm>
#include <utility>

namespace lockstep {

Soak::Soak(RunOptions options, const Matrix& matrix, const Case& of, std::int64_t rounds,
           const Pair& pair, Backend& backend)
    : options_(std::move(options)),
      matrix_{.cases = {of}, .seed = matrix.seed, .drafter = matrix.drafter},
      rounds_(rounds),
      pair_(&pair),
      backend_(&backend),
      floor_(pair, backend,
             bytes_to_read(of, shard_of(pair.rank(), of.splits.front(), of.vocab_size))) {
  matrix_.cases.front().rounds = rounds * options_.bench.repetitions;
  options_.drain_every = static_cast<int>(std::min<std::int64_t>(options_.drain_every, rounds));
  options_.modes = {backend.kind() == BackendKind::cuda ? Mode::graph : Mode::eager};
  options_.drafter.clear();
}

const Result& Soak::run(const DrafterFactory& make_drafter, const Result& setting) {
  result_ = {.backend = setting.backend, .gpus = setting.gpus, .mps = setting.mps};
  CheckRun(options_, matrix_, result_, *this).run(*pair_, *backend_, make_drafter, {});
  return result_;
}

void Soak::case_began() {
  pair_->barrier();
  timer_ = {};
}

/// A repetition ends with the window in which its last round lies.
void Soak::window_checked(const Result& /*result*/, const CaseResult& running) {
  if (running.rounds_checked / rounds_ == rounds_timed_ / rounds_) return;
  repetitions_.push_back(timer_.stop(*pair_, running.rounds_checked - rounds_timed_));
  repetitions_.back().floor_microseconds = floor_.time();
  rounds_timed_ = running.rounds_checked;
  case_began();
}

}  // namespace lockstep
