#include "rig/faults/saboteur.hpp"

#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "kernels/exchange.hpp"

namespace lockstep {
namespace {

class SkewedSeeds final : public Source {
 public:
  SkewedSeeds(std::shared_ptr<const Source> source, std::int64_t from_round)
      : source_(std::move(source)), from_round_(from_round) {}

  [[nodiscard]] RoundInputs round(std::int64_t round, Shape shape) const override {
    RoundInputs inputs = source_->round(round, shape);
    for (RowInputs& row : inputs.rows) row.seed += round >= from_round_ ? 1 : 0;
    return inputs;
  }
  [[nodiscard]] std::optional<LogitRecipe> recipe() const override { return source_->recipe(); }

 private:
  std::shared_ptr<const Source> source_;
  std::int64_t from_round_;
};

/// What looks like the peer's memory is the rank's own.
class DeadEndPeerLink final : public PeerLink {
 public:
  DeadEndPeerLink(std::unique_ptr<Link> link, Device& device)
      : link_(std::move(link)), nowhere_(device, kArenaBytes) {}

  [[nodiscard]] PeerRegion arena() const override {
    return {dynamic_cast<const PeerLink&>(*link_).arena().local, nowhere_.data(), kArenaBytes};
  }

 private:
  std::unique_ptr<Link> link_;
  DeviceArray<std::byte> nowhere_;
};

/// The rank takes part in every gather, with a buffer that it never writes.
class DeadEndGatherLink final : public GatherLink {
 public:
  DeadEndGatherLink(std::unique_ptr<Link> link, Device& device)
      : GatherLink(link->kind()),
        link_(std::move(link)),
        blank_(device, mailbox_words(kMaxBatch)) {}

  void all_gather(const void* /*mine*/, void* both, std::size_t bytes) override {
    dynamic_cast<GatherLink&>(*link_).all_gather(blank_.data(), both, bytes);
  }

 private:
  std::unique_ptr<Link> link_;
  DeviceArray<Word> blank_;
};

[[noreturn]] void hang() {
  while (true) ::pause();
}

}  // namespace

std::shared_ptr<const Source> Saboteur::wrap(std::shared_ptr<const Source> source) const {
  if (!plants(FaultKind::seed_skew)) return source;
  return std::make_shared<SkewedSeeds>(std::move(source), fault_->round);
}

std::unique_ptr<Link> Saboteur::wrap(std::unique_ptr<Link> link, Device& device) const {
  if (!plants(FaultKind::dropped_writes)) return link;
  if (link->kind() == LinkKind::peer) {
    return std::make_unique<DeadEndPeerLink>(std::move(link), device);
  }
  return std::make_unique<DeadEndGatherLink>(std::move(link), device);
}

std::int64_t Saboteur::window_end(std::int64_t first, std::int64_t end) const {
  const bool stops_a_rank =
      fault_ && (fault_->kind == FaultKind::rank_hang || fault_->kind == FaultKind::rank_exit);
  return stops_a_rank && fault_->round > first ? std::min(end, fault_->round) : end;
}

void Saboteur::before_window(std::int64_t first) const {
  if (plants(FaultKind::rank_hang) && first == fault_->round) hang();
  if (plants(FaultKind::rank_exit) && first == fault_->round) std::_Exit(0);
}

void Saboteur::before_teardown() const {
  if (plants(FaultKind::teardown_hang)) hang();
}

}  // namespace lockstep
