#pragma once

// A team is the blocks that work on one row together, and can reach each other's shared memory.
// Its member 0 is the leader.

#include <cooperative_groups.h>

#include "kernels/cuda/geometry.hpp"

namespace lockstep {

/// For GPUs without clusters.
struct BlockTeam {
  static constexpr int kBlocks = 1;

  __device__ static int member() { return 0; }
  __device__ static void sync() { __syncthreads(); }

  template <class T>
  __device__ static T& in(int /*member*/, T& shared) {
    return shared;
  }
};

/// Before sm_90 there are no clusters, and the host never launches this team.
struct ClusterTeam {
  static constexpr int kBlocks = kClusterBlocks;

  __device__ static int member() { return static_cast<int>(blockIdx.x % kBlocks); }

#if __CUDA_ARCH__ >= 900
  __device__ static void sync() { cooperative_groups::cluster_group::sync(); }

  /// A member's copy of a variable in shared memory.
  template <class T>
  __device__ static T& in(int member, T& shared) {
    return *cooperative_groups::cluster_group::map_shared_rank(&shared, member);
  }
#else
  __device__ static void sync() { __trap(); }

  template <class T>
  __device__ static T& in(int /*member*/, T& shared) {
    return shared;
  }
#endif
};

}  // namespace lockstep
