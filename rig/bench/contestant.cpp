#include "rig/bench/contestant.hpp"

#include <array>

#include "checks/probe/probe.hpp"
#include "ranks/selector_drafter.hpp"
#include "rig/rounds/referee.hpp"
#include "rig/rounds/variant.hpp"

namespace lockstep {

Contestant::Contestant(const Entry& entry)
    : entry_(entry),
      shape_(entry.of.shapes.front()),
      shard_(shard_of(entry.pair.rank(),
                      entry.make == nullptr ? entry.of.vocab_size : entry.of.splits.front(),
                      entry.of.vocab_size)),
      carousel_(entry.pair, entry.backend) {
  for (int round = 0; round < Carousel::seats_on(entry.backend.kind()); ++round) {
    entry.pair.pulse().enter(Phase::prepare);
    entry.make == nullptr ? seat_unfused(round) : seat_drafter(round);
  }
}

Feed& Contestant::add_feed() {
  return feeds_.emplace_back(entry_.backend.device(), feeder_for(entry_.backend.kind()), entry_.of,
                             shard_.first, shard_.first + shard_.width, 1);
}

void Contestant::fill_feed(std::int64_t round) {
  Device& device = entry_.backend.device();
  const DeviceArray<std::uint64_t> number(device, std::vector{static_cast<std::uint64_t>(round)});
  Feed& feed = feeds_[round % Carousel::seats_on(entry_.backend.kind())];
  feed.stage(round, round + 1);
  feed.enqueue(shape_, number.data());
  device.drain();
}

void Contestant::seat_drafter(std::int64_t round) {
  const bool captured = entry_.mode == Mode::graph;
  Feed& feed = add_feed();
  {
    const InFlight flight(entry_.pair.pulse());
    drafters_.push_back(
        (*entry_.make)(context_for(entry_.options, entry_.pair, entry_.backend, entry_.of,
                                   {entry_.of.splits.front(), entry_.link, entry_.mode}, feed)));
    drafters_.back()->prepare(shape_);
    fill_feed(round);
  }
  Drafter& drafter = *drafters_.back();
  layouts_.emplace_back(drafter.tensors(shape_));
  const Work draft = [this, &drafter] { drafter.enqueue(shape_); };
  carousel_.run_once(draft, Phase::prepare);
  seat(draft, captured ? drafter.own_graph(shape_) : Work());
  entry_.pair.barrier();  // The peer may be writing to this rank until it has drained.
  drafter.reset();
}

void Contestant::seat_unfused(std::int64_t round) {
  Work select = [] {};
  if (shard_.width > 0) {
    if (round == 0)
      unfused_ = entry_.backend.make_unfused(entry_.of.vocab_size, shape_, *entry_.of.markov);
    select = [this, inputs = add_feed().inputs()] { unfused_.enqueue(inputs); };
    fill_feed(round);
  }
  layouts_.emplace_back(watch_outputs(unfused_.outputs, shape_));
  carousel_.run_once(select, Phase::prepare);
  seat(select, shard_.width > 0 ? Work() : select);
}

void Contestant::seat(const Work& round, const Work& own_graph) {
  const bool captured = entry_.mode == Mode::graph;
  carousel_.add(own_graph ? own_graph : captured ? entry_.backend.capture(round) : round);
}

std::vector<std::byte> Contestant::run_again(std::int64_t round) {
  Device& device = entry_.backend.device();
  const Layout& layout = layouts_[round % layouts_.size()];
  std::vector<std::byte> slot(layout.bytes());
  if (shard_.width > 0) {
    if (round >= std::ssize(layouts_)) fill_feed(round);
    for (const auto& [watch, offset] : layout.entries()) {
      if (watch.rewritten)
        device.fill(watch.data, poison_of(entry_.pair.rank()), watch.spec.bytes());
    }
  }
  carousel_.run_once(carousel_.rounds()[round % layouts_.size()], Phase::submit);
  if (shard_.width > 0) download_slot(device, layout, slot);
  return slot;
}

Findings Contestant::judge(const Promise& promise, std::set<Check>& checks_run) {
  const Pair& pair = entry_.pair;
  std::vector<std::array<std::vector<std::byte>, 2>> slots(rounds_judged());
  for (std::size_t round = 0; round < slots.size(); ++round) {
    const auto& mine = slots[round].at(pair.rank()) = run_again(static_cast<std::int64_t>(round));
    slots[round].at(pair.peer()) = pair.swap_bytes(mine);
    if (entry_.make == nullptr) slots[round][1] = slots[round][0];
    if (slots[round][0].size() != slots[round][1].size())
      return {{Check::inputs, "the ranks differ in the drafter's tensors"}};
  }

  pair.pulse().enter(Phase::check);
  Referee::Rounds rounds;
  for (std::size_t round = 0; round < slots.size(); ++round) {
    const Layout* layout = &layouts_[round % layouts_.size()];
    const SnapshotPair snapshots{{{layout, slots[round][0]}, {layout, slots[round][1]}}};
    rounds.push_back({{"", entry_.make == nullptr ? 0 : entry_.of.splits.front(), snapshots}});
  }
  checks_run.merge(checks_that_apply(rounds[0][0].pair[0], promise));
  checks_run.erase(Check::advance);  // It needs one round after another.
  Findings findings =
      Referee(entry_.options, pair, entry_.backend, entry_.of, promise).judge(entry_.of, 0, rounds);
  keep_earliest(findings, findings_from_json(pair.swap_text(to_json(findings))));
  return findings;
}

}  // namespace lockstep
