#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "base/device.hpp"
#include "ranks/link.hpp"
#include "rig/faults/fault.hpp"
#include "rig/workloads/source.hpp"

namespace lockstep {

/// Plants a fault on one rank, by wrapping the parts that a run hands it. Without a fault, or on
/// the other rank, it hands them back as they are.
class Saboteur {
 public:
  Saboteur(const std::optional<Fault>& fault, int rank) : fault_(fault), rank_(rank) {}

  /// What the drafter is fed. The oracle keeps the real source.
  [[nodiscard]] std::shared_ptr<const Source> wrap(std::shared_ptr<const Source> source) const;
  [[nodiscard]] std::unique_ptr<Link> wrap(std::unique_ptr<Link> link, Device& device) const;

  /// A rank stops only between drained rounds, so on both ranks a window may have to end early.
  [[nodiscard]] std::int64_t window_end(std::int64_t first, std::int64_t end) const;
  void before_window(std::int64_t first) const;
  void before_teardown() const;

 private:
  [[nodiscard]] bool plants(FaultKind kind) const {
    return fault_ && fault_->kind == kind && fault_->rank == rank_;
  }

  std::optional<Fault> fault_;
  int rank_;
};

}  // namespace lockstep
