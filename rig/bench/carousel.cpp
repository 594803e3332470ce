#include "rig/bench/carousel.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "base/portable.hpp"

namespace lockstep {
namespace {

/// One for each round, unless fewer are already too large for any cache.
std::size_t parts_of_floor(std::size_t bytes, BackendKind backend) {
  constexpr std::size_t kBeyondAnyCache = std::size_t{256} << 20;
  return std::clamp<std::size_t>(kBeyondAnyCache / (bytes + 1), 1, Carousel::seats_on(backend));
}

Repetition faults_so_far() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return {.minor_faults = usage.ru_minflt, .major_faults = usage.ru_majflt};
}

}  // namespace

RepetitionTimer::RepetitionTimer() : faults_before_(faults_so_far()), start_(Clock::now()) {}

Repetition RepetitionTimer::stop(const Pair& pair, std::int64_t rounds) const {
  const Seconds time = since(start_);
  const Repetition faults = faults_so_far();
  const Repetition mine{time.count() * 1e6 / static_cast<double>(rounds),
                        faults.minor_faults - faults_before_.minor_faults,
                        faults.major_faults - faults_before_.major_faults};
  const Repetition theirs = pair.swap_value(mine);
  return {std::max(mine.microseconds, theirs.microseconds), mine.minor_faults + theirs.minor_faults,
          mine.major_faults + theirs.major_faults};
}

Seconds Carousel::run_once(const Work& work, Phase phase) const {
  pair_->pulse().enter(phase);
  pair_->barrier();
  const InFlight flight(pair_->pulse());
  const auto start = Clock::now();
  work();
  const WaitingForPeer waiting(pair_->pulse());
  backend_->device().drain();
  return since(start);
}

void Carousel::add(Work round) {
  quickest_ = std::min(quickest_, run_once(round, Phase::warm_up));
  rounds_.push_back(std::move(round));
}

std::int64_t Carousel::rounds_within(Seconds time) const {
  const Seconds round = std::max(quickest_, pair_->swap_value(quickest_));
  const auto seats = std::ssize(rounds_);
  return seats * std::clamp<std::int64_t>(static_cast<std::int64_t>(time / round) / seats, 1, 256);
}

Repetition Carousel::time(std::int64_t rounds) const {
  Pulse& pulse = pair_->pulse();
  RepetitionTimer timer;
  run_once(
      [&] {
        timer = {};
        for (std::int64_t round = 0; round < rounds && !pulse.aborted(); ++round) {
          pulse.beat();
          rounds_[round % rounds_.size()]();
        }
      },
      Phase::submit);
  return timer.stop(*pair_, rounds);
}

std::size_t bytes_to_read(const Case& of, const Shard& shard) {
  const MarkovWeights& markov = *of.markov;
  const Shape shape = of.shapes.front();
  const std::size_t bias_rows = markov.rank == 0 ? 0
                                : markov.frequent.empty()
                                    ? std::size_t{1} * shape.depth * markov.rank
                                    : shape.cells();
  return (shape.cells() + bias_rows) * shard.width * sizeof(Bf16);
}

Floor::Floor(const Pair& pair, Backend& backend, std::size_t bytes)
    : bytes_(round_up<std::size_t>(bytes, 256)),
      memory_(backend.device(), bytes_ * parts_of_floor(bytes_, backend.kind())),
      carousel_(pair, backend) {
  for (int seat = 0; seat < Carousel::seats_on(backend.kind()); ++seat) {
    const std::byte* part = memory_.data() + seat % parts_of_floor(bytes_, backend.kind()) * bytes_;
    const Work read = [this, &backend, part] { backend.read_through(part, bytes_); };
    carousel_.run_once(read, Phase::warm_up);
    carousel_.add(backend.kind() == BackendKind::cuda ? backend.capture(read) : read);
  }
  rounds_ = carousel_.rounds_within(Seconds(0.01));
}

}  // namespace lockstep
