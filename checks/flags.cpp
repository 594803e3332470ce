#include "checks/flags.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

namespace lockstep {
namespace {

// The bits of `sticky`. `cut_off` has only the first, but for padding rows too.
constexpr std::uint64_t kExchangeFailedBit = 1;
constexpr std::uint64_t kInvalidRowBit = 2;

/// A timeout names the rank that was awaited. If both ranks timed out in one row, the later one
/// was only waiting for a peer that had given up.
void explain_timeout(Finding& finding, const SnapshotPair& pair) {
  const std::array timeouts{timeout_in(pair[0].find("stall")), timeout_in(pair[1].find("stall"))};
  finding.rank.reset();
  for (int rank = 0; rank < 2; ++rank) {
    const auto& own = timeouts.at(rank);
    const auto& peers = timeouts.at(1 - rank);
    if (!own) continue;
    finding.message += "; " + own->describe(rank);
    if (!peers ||
        (peers->row == own->row && static_cast<std::int64_t>(peers->awaited - own->awaited) > 0)) {
      finding.rank = 1 - rank;
    }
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

bool has_bits(const Snapshot& snapshot, std::string_view name, int row, std::uint64_t bits) {
  const auto tensor = snapshot.find(name);
  return tensor && std::cmp_less(row, tensor->spec->count()) && (tensor->bits(row) & bits) != 0;
}

}  // namespace

std::string Timeout::describe(int rank) const {
  // A peer that is merely late has left the slot as it was two epochs ago.
  const bool is_late = seen == 0 || seen == awaited - 2;
  return fmt::format(
      "rank {} gave up waiting for epoch {} from rank {} in row {}, whose slot held {}, so the "
      "peer {}",
      rank, awaited, 1 - rank, row, seen == 0 ? "nothing" : fmt::format("epoch {}", seen),
      is_late ? "never came" : "disagreed");
}

std::optional<Timeout> timeout_in(const std::optional<TensorView>& stall) {
  if (!stall || stall->spec->count() != 4 || stall->bits(0) != 1) return std::nullopt;
  return Timeout{stall->bits(1), stall->bits(2), stall->bits(3)};
}

Check check_of_flag(std::string_view tensor) {
  if (tensor == "sticky" || tensor == "cut_off") return Check::sticky;
  return tensor == "done" ? Check::done : Check::error;
}

bool exchange_failed(const SnapshotPair& pair, int row) {
  return std::ranges::any_of(pair, [row](const Snapshot& snapshot) {
    return has_bits(snapshot, "sticky", row, kExchangeFailedBit) ||
           has_bits(snapshot, "cut_off", row, 1);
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

    Finding finding = finding_at(check_of_flag(spec.name), spec, index);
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
