#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "checks/check.hpp"
#include "kernels/faults/fault_kind.hpp"

namespace lockstep {

struct RunOptions;

/// The ranks that a fault is planted on.
enum class Victims { either, both, rank_1 };

struct FaultInfo {
  FaultKind kind;
  std::string_view name;
  std::string_view description;
  std::vector<Check> caught_by;  ///< One of these must fire.
  Victims victims = Victims::either;
  std::string_view workload = "model";  ///< One in which it can show.
  bool has_round = true;
  bool is_race = false;  ///< Whether it shows depends on timing.

  [[nodiscard]] bool needs_cuda_calls() const { return caught_by.front() == Check::quiet; }
};

/// In the order of FaultKind.
std::span<const FaultInfo> all_faults();

/// A fault to plant. The checks are not told of it.
struct Fault {
  FaultKind kind = FaultKind::seed_skew;
  int rank = 1;
  std::int64_t round = 0;  ///< Of each case.

  /// From `FAULT[:rank=R,round=N]`. Throws UsageError.
  static Fault parse(std::string_view text);
  [[nodiscard]] std::string to_text() const;

  [[nodiscard]] const FaultInfo& info() const {
    return all_faults()[static_cast<std::size_t>(kind)];
  }
  [[nodiscard]] bool is_on(int at_rank) const {
    return at_rank == rank || info().victims == Victims::both;
  }
};

/// Where the options leave it open, chooses inputs on which their fault can show.
void make_room_for_fault(RunOptions& options);

}  // namespace lockstep
