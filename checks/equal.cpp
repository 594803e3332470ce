#include "checks/equal.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace lockstep {
namespace {

/// Its message is only the element's name, for the caller to continue.
std::optional<Finding> earliest_difference(Check check, const Snapshot& expected,
                                           const Snapshot& actual) {
  std::optional<Finding> earliest;
  for (const Layout::Entry& entry : expected.layout->entries()) {
    const Role role = entry.watch.role;
    if (role == Role::note || (role == Role::zero && check == Check::equal)) continue;
    const auto index = first_difference(expected.view(entry), actual.view(entry));
    if (!index) continue;
    Finding finding = finding_at(check, entry.watch.spec, *index);
    finding.message = entry.watch.spec.element_name(*index);
    finding.expected = expected.view(entry).text(*index);
    finding.actual = actual.view(entry).text(*index);
    if (!earliest || is_earlier(finding, *earliest)) earliest = std::move(finding);
  }
  return earliest;
}

void explain_poison(const SnapshotPair& pair, Finding& finding) {
  const Layout::Entry& entry = *pair[0].layout->find(finding.tensor);
  const std::size_t size = size_of(entry.watch.spec.type);
  const std::size_t index = first_difference(pair[0].view(entry), pair[1].view(entry)).value();
  const auto is_poison = [&](int rank) {
    return entry.watch.rewritten &&
           std::ranges::all_of(
               pair.at(rank).view(entry).data.subspan(index * size, size),
               [rank](std::byte bits) { return bits == std::byte{poison_of(rank)}; });
  };
  if (!is_poison(0) && !is_poison(1)) return;
  finding.message += fmt::format("; {} never wrote it", is_poison(0) && is_poison(1) ? "the ranks"
                                                        : is_poison(0)               ? "rank 0"
                                                                                     : "rank 1");
}

}  // namespace

std::optional<Finding> check_equal(const SnapshotPair& pair) {
  const std::array live{pair[0].header().live_rows, pair[1].header().live_rows};
  if (live[0] != live[1]) {
    return Finding{
        .check = Check::equal,
        .message = fmt::format("live_rows is {} on rank 0 and {} on rank 1", live[0], live[1]),
        .tensor = "live_rows",
        .expected = fmt::to_string(live[0]),
        .actual = fmt::to_string(live[1])};
  }
  auto finding = earliest_difference(Check::equal, pair[0], pair[1]);
  if (finding) {
    finding->message +=
        fmt::format(" is {} on rank 0 and {} on rank 1", finding->expected, finding->actual);
    explain_poison(pair, *finding);
  }
  return finding;
}

std::optional<Finding> check_baseline(const SnapshotPair& pair, const SnapshotPair& reference,
                                      std::string_view reference_name) {
  const std::array by_rank{earliest_difference(Check::baseline, reference[0], pair[0]),
                           earliest_difference(Check::baseline, reference[1], pair[1])};
  const int rank = !by_rank[0] || (by_rank[1] && is_earlier(*by_rank[1], *by_rank[0])) ? 1 : 0;
  auto finding = by_rank.at(rank);
  if (finding) {
    finding->message += fmt::format(" is {} on rank {}, where {} gave {}", finding->actual, rank,
                                    reference_name, finding->expected);
  }
  return finding;
}

}  // namespace lockstep
