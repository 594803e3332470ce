#pragma once

#include "tests/support/local_group.hpp"

namespace lockstep::test {

Platform gpu_platform(bool in_bulk, bool carried);

/// Like run_local_group() on the peer link, with all ranks in one grid.
Picks run_as_one_kernel(const Case& of, bool in_bulk, std::uint64_t first_epoch = 1);

}  // namespace lockstep::test
