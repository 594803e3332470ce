// Takes the place of the checks' CUDA sources in a build without the CUDA toolkit.

#include "base/error.hpp"
#include "checks/live/site.hpp"
#include "checks/oracle/auditor.hpp"

namespace lockstep {
namespace {

[[noreturn]] void lack_cuda() {
  throw MachineError("this build has no CUDA; install the CUDA toolkit and build again");
}

}  // namespace

std::unique_ptr<Site> make_gpu_site(int /*ordinal*/) { lack_cuda(); }

std::unique_ptr<Auditor> make_gpu_auditor(Device& /*device*/, const OracleModel& /*model*/,
                                          int /*support*/) {
  lack_cuda();
}

}  // namespace lockstep
