#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "ranks/gpu_census.hpp"
#include "ranks/pair.hpp"

namespace lockstep {

struct PrivateMps {
  std::filesystem::path folder;  ///< Gone once the daemon is. Empty if none was started.
  std::string failure;
};

/// Starts an MPS daemon for these GPUs and this pair alone, and points both ranks at it. It lasts
/// until both processes have ended. Both ranks call it together, before their first CUDA call.
PrivateMps start_private_mps(const Pair& pair, const std::vector<Gpu>& gpus);

/// Keeps this process from attaching to any daemon.
void avoid_mps();

}  // namespace lockstep
