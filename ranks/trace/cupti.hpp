#pragma once

// What CUPTI can tell of this process. Each throws a MachineError that says why, if CUPTI is
// missing or taken. A process has one of each at a time.

#include <memory>

#include "ranks/trace/call_watch.hpp"
#include "ranks/trace/kernel_trace.hpp"

namespace lockstep {

/// Only finds the library and its functions, which takes no GPU.
void load_cupti();

/// `stream` is the rank's.
std::unique_ptr<CallWatch> watch_cuda_calls(int rank, void* stream);

/// Only while the call watch lives: its subscription shows that no profiler has the records.
std::unique_ptr<KernelSource> trace_cuda_kernels();

}  // namespace lockstep
