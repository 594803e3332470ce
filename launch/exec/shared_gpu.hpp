#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "launch/mps/private_mps.hpp"
#include "rig/options.hpp"

namespace lockstep {

/// Sets this process's environment so that two children can use one GPU, if that is all there is:
/// a private MPS daemon, and an NCCL that takes them for two hosts on loopback.
class SharedGpu {
 public:
  /// `scratch` is a folder that outlives the children. Throws MachineError if `--mps on` fails.
  SharedGpu(MpsUse use, const std::filesystem::path& scratch, std::vector<std::string>& notes);
  SharedGpu(const SharedGpu&) = delete;
  SharedGpu& operator=(const SharedGpu&) = delete;
  /// Waits for the daemon to go.
  ~SharedGpu();

  [[nodiscard]] pid_t guardian() const { return mps_.guardian; }

 private:
  PrivateMps mps_;
};

}  // namespace lockstep
