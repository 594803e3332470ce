#pragma once

#include <sys/types.h>

#include <vector>

namespace lockstep {

/// Ends the CUDA contexts of those of the processes that are clients of this process's MPS daemon.
/// They can then be killed: one that dies under its kernel can wedge the server. It does nothing
/// without a daemon.
void terminate_mps_clients(const std::vector<pid_t>& processes);

}  // namespace lockstep
