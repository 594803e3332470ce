#pragma once

#include "ranks/trace/kernel_trace.hpp"

namespace lockstep {

inline constexpr const char* kKernelStage = "gpu";

/// Gives the recorder a span for each kernel, with its role and its round, and flushes them.
void write_kernel_events(const KernelWindow& window);

}  // namespace lockstep
