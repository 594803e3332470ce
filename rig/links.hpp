#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ranks/backend.hpp"
#include "ranks/claims.hpp"
#include "rig/options.hpp"

namespace lockstep {

/// The link that a backend has beside `peer`.
constexpr LinkKind gather_link_of(BackendKind backend) {
  return backend == BackendKind::cuda ? LinkKind::nccl : LinkKind::mpi;
}

/// The links that the options name, or else the best one that this pair has and the drafter can
/// use. If the peer link was tried in vain, `notes` gets the reason.
std::vector<std::unique_ptr<Link>> connect_links(const RunOptions& options, Backend& backend,
                                                 std::vector<std::string>& notes,
                                                 const Claims& drafter = {});

}  // namespace lockstep
