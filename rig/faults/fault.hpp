#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace lockstep {

enum class FaultKind { seed_skew, dropped_writes, rank_hang, rank_exit, teardown_hang };

struct FaultInfo {
  FaultKind kind;
  std::string_view name;
  std::string_view description;
  bool has_round = true;
};

/// In the order of FaultKind.
inline constexpr std::array<FaultInfo, 5> kFaults{{
    {FaultKind::seed_skew, "seed-skew", "the rank's seeds are off by one from the round on"},
    {FaultKind::dropped_writes, "dropped-writes", "the rank's writes never reach its peer", false},
    {FaultKind::rank_hang, "rank-hang", "the rank's thread stops before the round"},
    {FaultKind::rank_exit, "rank-exit", "the rank's process ends before the round"},
    {FaultKind::teardown_hang, "teardown-hang", "the rank stops after its last round", false},
}};

/// A fault to plant. The checks are not told of it.
struct Fault {
  FaultKind kind = FaultKind::seed_skew;
  int rank = 1;
  std::int64_t round = 0;  ///< Of each case.

  /// From `FAULT[:rank=R,round=N]`. Throws UsageError.
  static Fault parse(std::string_view text);
  [[nodiscard]] std::string to_text() const;
};

}  // namespace lockstep
