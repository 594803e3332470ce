#pragma once

#include "ranks/drafter.hpp"

namespace lockstep {

/// Makes drafters of the built-in selector. Those with the same weights and shard share one bias
/// table, and the factory keeps the latest tables, so it must not outlive their backend.
DrafterFactory selector_drafters();

}  // namespace lockstep
