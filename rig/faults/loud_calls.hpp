#pragma once

#include "ranks/backend.hpp"

namespace lockstep {

/// Harmless work on a stream of its own, which no capture of the rank's stream includes.
Work work_on_stray_stream(int ordinal);

/// Waits for the device's stream, by the call that a drafter would use.
void synchronise_stream(const Device& device);

}  // namespace lockstep
