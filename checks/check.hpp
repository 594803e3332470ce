#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

namespace lockstep {

enum class Check {
  sticky,
  error,
  done,
  equal,
  advance,
  valid,
  oracle,
  inputs,
  link,
  deadline,
  quiet,
  baseline,
};

struct CheckInfo {
  Check check;
  std::string_view name;
  std::string_view fails_when;
};

/// In the order of Check.
inline constexpr std::array<CheckInfo, 12> kChecks{{
    {Check::sticky, "sticky", "a row's sticky flag is set"},
    {Check::error, "error", "a position's error flag is set"},
    {Check::done, "done", "a row's count of retired blocks is not back at 0"},
    {Check::equal, "equal", "epoch, ids, q or tokens differ between the ranks in any bit"},
    {Check::advance, "advance", "an epoch did not rise by its step, or a round left no record"},
    {Check::valid, "valid", "ids, q and token are not a distribution and a draw from it"},
    {Check::oracle, "oracle", "a rank's output is not what the contract gives"},
    {Check::inputs, "inputs", "the ranks have different options, builds, shapes or input files"},
    {Check::link, "link", "data sent through the link before the run did not arrive whole"},
    {Check::deadline, "deadline", "a rank hung or vanished"},
    {Check::quiet, "quiet", "a round allocated, loaded, synchronised, or escaped the capture"},
    {Check::baseline, "baseline",
     "outputs differ between modes, links or splits, or from a recorded run"},
}};

constexpr std::string_view name_of(Check check) {
  return kChecks.at(static_cast<std::size_t>(check)).name;
}

constexpr std::optional<Check> check_named(std::string_view name) {
  for (const CheckInfo& info : kChecks) {
    if (info.name == name) return info.check;
  }
  return std::nullopt;
}

}  // namespace lockstep
