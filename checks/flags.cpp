#include "checks/flags.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

namespace lockstep {
namespace {

// The bits of `sticky`.
constexpr std::uint64_t kExchangeFailedBit = 1;
constexpr std::uint64_t kInvalidRowBit = 2;

/// A rank's first wait for its peer that ran out, from the drafter's optional `stall` note.
struct Stalled {
  std::uint64_t awaited = 0;
  std::uint64_t seen = 0;
};

Stalled stall_of(const Snapshot& snapshot) {
  const auto stall = snapshot.find("stall");
  if (!stall || stall->spec->count() != 3) return {};
  return {stall->bits(1), stall->bits(2)};
}

/// A timeout names the rank that was awaited. If both ranks timed out, the later one was only
/// waiting for a peer that had given up.
void explain_timeout(Finding& finding, const SnapshotPair& pair) {
  const std::array stalls{stall_of(pair[0]), stall_of(pair[1])};
  finding.rank.reset();
  for (int rank = 0; rank < 2; ++rank) {
    const auto [awaited, seen] = stalls.at(rank);
    if (awaited == 0) continue;
    finding.message +=
        fmt::format("; rank {} gave up waiting for epoch {} from rank {}, whose slot held {}", rank,
                    awaited, 1 - rank, seen == 0 ? "nothing" : fmt::format("epoch {}", seen));
    const std::uint64_t peer_awaited = stalls.at(1 - rank).awaited;
    if (peer_awaited == 0 || awaited < peer_awaited) finding.rank = 1 - rank;
  }
}

void explain_sticky(Finding& finding, std::uint64_t bits) {
  if ((bits & kInvalidRowBit) != 0) finding.message += ": the row was invalid";
  if ((bits & kExchangeFailedBit) != 0) finding.message += ": the exchange failed";
}

std::size_t first_nonzero(const TensorView& tensor) {
  const auto found =
      std::ranges::find_if(tensor.data, [](std::byte b) { return b != std::byte{}; });
  return static_cast<std::size_t>(found - tensor.data.begin()) / size_of(tensor.spec->type);
}

Check check_for(const std::string& tensor) {
  if (tensor == "sticky") return Check::sticky;
  return tensor == "done" ? Check::done : Check::error;
}

}  // namespace

bool exchange_failed(const SnapshotPair& pair, int row) {
  return std::ranges::any_of(pair, [row](const Snapshot& snapshot) {
    const auto sticky = snapshot.find("sticky");
    return sticky && std::cmp_less(row, sticky->spec->count()) &&
           (sticky->bits(row) & kExchangeFailedBit) != 0;
  });
}

Findings check_flags(const SnapshotPair& pair) {
  Findings findings;
  for (const Layout::Entry& entry : pair[0].layout->entries()) {
    if (entry.watch.role != Role::zero) continue;
    const TensorSpec& spec = entry.watch.spec;
    const std::array views{pair[0].view(entry), pair[1].view(entry)};
    const std::size_t index = std::min(first_nonzero(views[0]), first_nonzero(views[1]));
    if (index == spec.count()) continue;

    Finding finding = finding_at(check_for(spec.name), spec, index);
    const std::array bits{views[0].bits(index), views[1].bits(index)};
    if (bits[0] == 0 || bits[1] == 0) finding.rank = bits[0] == 0 ? 1 : 0;
    finding.expected = "0";
    finding.actual = views.at(finding.rank.value_or(0)).text(index);
    finding.message = fmt::format("{} is {} on rank 0 and {} on rank 1", spec.element_name(index),
                                  views[0].text(index), views[1].text(index));
    if (finding.check == Check::sticky) explain_sticky(finding, bits[0] | bits[1]);
    if (finding.check != Check::done && finding.row && exchange_failed(pair, *finding.row)) {
      explain_timeout(finding, pair);
    }
    findings.push_back(std::move(finding));
  }
  return findings;
}

}  // namespace lockstep
