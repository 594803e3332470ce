#include "rig/rounds/variant.hpp"

#include <fmt/format.h>

#include <optional>
#include <utility>

namespace lockstep {
namespace {

Feed make_feed(const Setting& setting, Case fed, int split, std::size_t slots) {
  const bool low = setting.pair.rank() == 0;
  const int end = low ? split : fed.columns;
  fed.source = setting.saboteur.wrap(fed.source);
  const Feeder feeder = setting.backend.kind() == BackendKind::cuda ? gpu_feeder() : host_feeder();
  return {setting.backend.device(), feeder, std::move(fed), low ? 0 : split, end, slots};
}

ProbeOptions prepare_shapes(const Setting& setting, Drafter& drafter, const Case& of,
                            std::size_t slots) {
  ProbeOptions options{.slots = slots,
                       .rank = setting.pair.rank(),
                       .progress = setting.backend.pulse().rounds_recorded};
  for (const Shape shape : of.shapes) {
    setting.pair.pulse().enter(Phase::prepare);
    drafter.prepare(shape);
    options.contexts.push_back(drafter.tensors(shape));
  }
  return options;
}

}  // namespace

Variant::Variant(const Setting& setting, const Case& of, const Choice& choice, std::size_t slots)
    : setting_(&setting),
      case_(&of),
      choice_(choice),
      slots_(slots),
      name_(fmt::format("{}/{}{}", name_of(choice.link->kind()), name_of(choice.mode),
                        of.splits.size() > 1 ? fmt::format("/split={}", choice.split) : "")),
      feed_(make_feed(setting, of, choice.split, slots)),
      drafter_(
          setting.make_drafter({.rank = setting.pair.rank(),
                                .backend = setting.backend,
                                .link = *choice.link,
                                .shard = shard_of(setting.pair.rank(), choice.split, of.vocab_size),
                                .markov = of.markov,
                                .largest = of.largest(),
                                .inputs = feed_.inputs(),
                                .first_epoch = setting.options.start_epoch,
                                .patience = setting.options.patience()})),
      probe_(setting.backend.device(), setting.backend.recorder(),
             prepare_shapes(setting, *drafter_, of, slots)) {}

void Variant::make_ready() {
  const Pair& pair = setting_->pair;
  pair.pulse().enter(Phase::warm_up);
  feed_.stage(
      0, std::min<std::int64_t>(std::ssize(case_->shapes) * 2, static_cast<std::int64_t>(slots_)));
  for (std::size_t index = 0; index < case_->shapes.size(); ++index) {
    Work round = [this, index, shape = case_->shapes[index]] {
      feed_.enqueue(shape, probe_.count());
      drafter_->enqueue(shape);
      probe_.record(index);
    };
    const auto warm_up = [&] {
      pair.barrier();
      const InFlight flight(pair.pulse());
      round();
      drain();
    };
    warm_up();
    if (choice_.mode == Mode::graph) {
      round = setting_->backend.capture(round);
      warm_up();  // A graph's first launch uploads it.
    }
    rounds_.push_back(std::move(round));
  }
  pair.barrier();  // The peer may be writing to this rank until it has drained.
  drafter_->reset();
  probe_.reset();
  drain();
}

Window Variant::peek(std::size_t shape) const { return with_peers(probe_.peek(shape)); }

Window Variant::run(std::int64_t first, std::int64_t end) {
  const Pair& pair = setting_->pair;
  Pulse& pulse = pair.pulse();
  pulse.enter(Phase::submit, first);
  feed_.stage(first, end);
  setting_->saboteur.before_window(first);
  pair.barrier();
  {
    // Until the drain: no MPI, synchronisation, allocation, lock, print or file.
    const InFlight flight(pulse);
    // A launch blocks when the stream's queue is full, as it is behind a peer that has stalled.
    std::optional<WaitingForPeer> waiting;
    if (setting_->backend.kind() == BackendKind::cuda) waiting.emplace(pulse);
    for (std::int64_t round = first; round < end && !pulse.aborted(); ++round) {
      pulse.enter(Phase::submit, round);
      rounds_[case_->shape_of(round)]();
    }
    pulse.enter(Phase::drain, end - 1);
    drain();
  }
  return with_peers(probe_.collect(first, end - first));
}

SnapshotPair Variant::snapshots(const Window& window, std::size_t index, std::size_t shape) const {
  const auto of_rank = [&](int rank) {
    const std::size_t bytes = probe_.slot_bytes();
    return Snapshot{&probe_.layout(shape),
                    std::span(window.at(rank)).subspan(index * bytes, bytes)};
  };
  return {of_rank(0), of_rank(1)};
}

std::string Variant::describe_layouts() const {
  std::string text;
  for (std::size_t shape = 0; shape < case_->shapes.size(); ++shape) {
    text += probe_.layout(shape).describe() + '\n';
  }
  return text;
}

void Variant::drain() const {
  const WaitingForPeer waiting(setting_->pair.pulse());
  setting_->backend.device().drain();
}

Window Variant::with_peers(std::vector<std::byte> mine) const {
  Window window;
  window.at(setting_->pair.peer()) = setting_->pair.swap_bytes(mine);
  window.at(setting_->pair.rank()) = std::move(mine);
  return window;
}

}  // namespace lockstep
