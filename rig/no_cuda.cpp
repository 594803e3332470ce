// Takes the place of the rig's CUDA sources in a build without the CUDA toolkit. Such a build
// can't make a CUDA backend, so nothing gets here.

#include <stdexcept>

#include "rig/rounds/feed_job.hpp"

namespace lockstep {

Feeder gpu_feeder() { throw std::logic_error("this build has no CUDA"); }

}  // namespace lockstep
