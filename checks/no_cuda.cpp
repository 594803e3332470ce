// Takes the place of the probe's CUDA sources in a build without the CUDA toolkit.

#include "base/error.hpp"
#include "checks/live/site.hpp"

namespace lockstep {

std::unique_ptr<Site> make_gpu_site(int /*ordinal*/) {
  throw MachineError("this build has no CUDA; install the CUDA toolkit and build again");
}

}  // namespace lockstep
