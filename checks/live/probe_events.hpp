#pragma once

// What a live probe tells the event recorder.

#include "checks/live/context_spec.hpp"

namespace lockstep {

/// Starts the recorder if the environment names a folder for it, and the engine has not.
void record_events_if_asked(int rank);

/// A `watch` event, with a summary of each tensor. `device` is a CUDA ordinal, or -1.
void emit_watch_event(const ContextSpec& spec, int device);

}  // namespace lockstep
