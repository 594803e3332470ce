// Takes the place of site_gpu.cpp in a build without the CUDA toolkit.

#include "base/error.hpp"
#include "kernels/library/site.hpp"

namespace lockstep {
namespace {

constexpr const char* kNoCuda = "this build has no CUDA; install the CUDA toolkit and build again";

}  // namespace

std::unique_ptr<SelectorSite> make_gpu_selector_site(int /*ordinal*/) {
  throw MachineError(kNoCuda);
}

void on_gpu(int /*ordinal*/, const std::function<void()>& /*action*/) {
  throw MachineError(kNoCuda);
}

}  // namespace lockstep
