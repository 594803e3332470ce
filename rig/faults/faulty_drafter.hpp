#pragma once

#include <memory>

#include "kernels/faults/faulty_conduct.hpp"
#include "ranks/drafter.hpp"

namespace lockstep {

/// A drafter that is launched as the conduct's fault has it. The built-in selector gets the conduct
/// itself, armed once the warm-up is over.
std::unique_ptr<Drafter> make_faulty_drafter(const DrafterFactory& make,
                                             const DrafterContext& context,
                                             const FaultyConduct& conduct);

}  // namespace lockstep
