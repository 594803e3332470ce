#include "checks/history.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace lockstep {
namespace {

std::string name_ranks(const std::array<bool, 2>& failed) {
  return failed[0] && failed[1] ? "both ranks" : fmt::format("rank {}", failed[0] ? 0 : 1);
}

std::optional<Finding> check_recorded(const SnapshotPair& pair, std::int64_t round) {
  const auto sequence = static_cast<std::uint64_t>(round) + 1;
  const std::array lost{pair[0].sequence() != sequence, pair[1].sequence() != sequence};
  if (!lost[0] && !lost[1]) return std::nullopt;
  Finding finding{.check = Check::advance,
                  .message = fmt::format("the round left no record on {}", name_ranks(lost))};
  if (lost[0] != lost[1]) finding.rank = lost[0] ? 0 : 1;
  return finding;
}

}  // namespace

void History::remember(const SnapshotPair& pair) {
  for (const Layout::Entry& entry : pair[0].layout->entries()) {
    const TensorSpec& spec = entry.watch.spec;
    if (entry.watch.role != Role::advance && spec.name != "sticky") continue;
    Past& past =
        entry.watch.role == Role::advance ? counters_[{spec.name, entry.watch.data}] : sticky_;
    for (int rank = 0; rank < 2; ++rank) {
      auto& values = past.by_rank.at(rank);
      const TensorView view = pair.at(rank).view(entry);
      const std::size_t count = pair.at(rank).live_count(entry.watch);
      values.resize(std::max(values.size(), count));
      for (std::size_t index = 0; index < count; ++index) values[index] = view.bits(index);
      past.just_seen = entry.watch.by_row ? count : values.size();
    }
  }
}

std::optional<Finding> History::check_advance(const SnapshotPair& pair, std::int64_t round) const {
  if (auto lost = check_recorded(pair, round)) return lost;
  for (const Layout::Entry& entry : pair[0].layout->entries()) {
    if (entry.watch.role != Role::advance) continue;
    if (auto finding = check_rise(pair, entry)) return finding;
  }
  return std::nullopt;
}

std::optional<Finding> History::check_rise(const SnapshotPair& pair,
                                           const Layout::Entry& entry) const {
  const TensorSpec& spec = entry.watch.spec;
  const auto found = counters_.find({spec.name, entry.watch.data});
  if (found == counters_.end()) return std::nullopt;
  const auto& last = found->second.by_rank;
  const std::size_t count =
      std::min({pair[0].live_count(entry.watch), pair[1].live_count(entry.watch), last[0].size(),
                last[1].size()});
  // A counter wraps at the width of its type.
  const std::size_t spare_bits = 64 - 8 * size_of(spec.type);
  for (std::size_t index = 0; index < count; ++index) {
    // A row may have counted on while it was padding.
    const std::uint64_t step = index < found->second.just_seen ? entry.watch.step : 0;
    const auto now = [&](int rank) { return pair.at(rank).view(entry).bits(index); };
    const auto before = [&](int rank) { return last.at(rank).at(index); };
    const auto is_wrong = [&](int rank) {
      const std::uint64_t rise = (now(rank) - before(rank)) << spare_bits;
      return step == 0 ? static_cast<std::int64_t>(rise) <= 0 : rise != step << spare_bits;
    };
    const std::array wrong{is_wrong(0), is_wrong(1)};
    if (!wrong[0] && !wrong[1]) continue;

    const int rank = wrong[0] ? 0 : 1;
    Finding finding = finding_at(Check::advance, spec, index);
    if (wrong[0] != wrong[1]) finding.rank = rank;
    finding.expected =
        step == 0 ? fmt::format("above {}", before(rank)) : fmt::to_string(before(rank) + step);
    finding.actual = fmt::to_string(now(rank));
    finding.message =
        fmt::format("{} went from {} to {} on {}, and should be {}", spec.element_name(index),
                    before(rank), now(rank), name_ranks(wrong), finding.expected);
    return finding;
  }
  return std::nullopt;
}

std::vector<bool> History::sticky_rows() const {
  const auto& [first, second] = sticky_.by_rank;
  std::vector<bool> rows(std::min(first.size(), second.size()));
  for (std::size_t row = 0; row < rows.size(); ++row) rows[row] = (first[row] | second[row]) != 0;
  return rows;
}

}  // namespace lockstep
