#pragma once

#include <memory>

#include "ranks/claims.hpp"
#include "rig/faults/fault.hpp"
#include "rig/workloads/case.hpp"

namespace lockstep {

/// Gives a case the inputs that are part of a fault, which the oracle sees too. Throws UsageError
/// if the fault can't be planted in this case or drafter.
void plant_in_case(const Fault& fault, const Claims& drafter, Case& into);

/// What a rank with the fault is fed in place of the source.
std::shared_ptr<const Source> plant_in_feed(const Fault& fault,
                                            const std::shared_ptr<const Source>& source);

}  // namespace lockstep
