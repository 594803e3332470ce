#include "rig/faults/fault.hpp"

#include <fmt/format.h>

#include <limits>

#include "base/number.hpp"
#include "base/table.hpp"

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
  const FaultInfo info = row_named(kFaults, take_until(':', text), "fault");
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
  return fault;
}

std::string Fault::to_text() const {
  return fmt::format("{}:rank={},round={}", kFaults.at(static_cast<std::size_t>(kind)).name, rank,
                     round);
}

}  // namespace lockstep
