#include "rig/faults/fault.hpp"

#include <fmt/format.h>

#include <array>
#include <limits>

#include "base/number.hpp"
#include "base/table.hpp"
#include "kernels/faults/faulty_wire.hpp"
#include "rig/options.hpp"
#include "rig/workloads/workload.hpp"

namespace lockstep {
namespace {

/// Removes and returns the text up to a separator.
std::string_view take_until(char separator, std::string_view& text) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + 1));
  return head;
}

}  // namespace

Fault Fault::parse(std::string_view text) {
  constexpr std::array<std::string_view, 2> kSettings{"rank", "round"};
  const FaultInfo& info = row_named(all_faults(), take_until(':', text), "fault");
  Fault fault{info.kind};
  while (!text.empty()) {
    std::string_view value = take_until(',', text);
    if (row_named(kSettings, take_until('=', value), "fault setting") == "rank") {
      fault.rank = parse_number(value, 0, 1, "a fault's rank");
    } else {
      fault.round = parse_number<std::int64_t>(value, 0, std::numeric_limits<std::int64_t>::max(),
                                               "a fault's round");
    }
  }
  if (fault.round != 0 && !info.has_round) {
    throw UsageError(fmt::format("{} is not tied to a round; leave round= out", info.name));
  }
  if (fault.rank == 0 && info.victims == Victims::rank_1) {
    throw UsageError(fmt::format("{} can be on rank 1 only; leave rank= out", info.name));
  }
  return fault;
}

std::string Fault::to_text() const {
  return fmt::format("{}:rank={},round={}", info().name, rank, round);
}

void make_room_for_fault(RunOptions& options) {
  if (!options.fault) return;
  const FaultInfo& info = options.fault->info();
  if (info.kind == FaultKind::epoch_wrap && !options.as_given.contains("--start-epoch")) {
    options.start_epoch = kSignedTagWrap - std::uint64_t{2} * kMaxDepth;
  }
  if (!options.workloads.empty() || !options.input.empty()) return;
  options.workloads = {std::string(info.workload)};
  if (options.batches.empty() && options.depths.empty()) options.batches = {kReferenceShape.batch};
  if (info.is_race && !options.vocab_size) options.vocab_size = 512;
  if (options.rounds || options.duration) return;
  options.rounds = options.fault->round % kMaxRounds + (info.is_race ? 20'000 : 24);
}

}  // namespace lockstep
