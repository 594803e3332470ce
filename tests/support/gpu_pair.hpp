#pragma once

#include "tests/support/local_pair.hpp"

namespace lockstep::test {

Platform gpu_platform(bool clusters, bool carried);

/// Like run_local_pair() on the peer link, with both ranks in one grid.
Picks run_as_one_kernel(const Case& of, bool clusters, std::uint64_t first_epoch = 1);

}  // namespace lockstep::test
