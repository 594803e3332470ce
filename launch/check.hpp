#pragma once

#include "launch/session.hpp"
#include "ranks/drafter.hpp"

namespace lockstep {

/// `lockstep check` on one rank. Rank 0 prints a line for each case.
void run_check(const Session& session, const DrafterFactory& make_drafter);

}  // namespace lockstep
