#pragma once

// In a graph, the engine's next kernel need not wait for a tap to end, but only until the tap has
// read its tensors. From Hopper on, a kernel can say when that is, and an edge of the graph can
// wait for it. The tap still begins after all earlier work has ended, and so does that next kernel.
//
// A tap's edges exist only once the kernels after it are captured. So each tap changes those of the
// one before it, and itself waits for that one to end. The last tap of a graph stays as it is.

#include <cuda_runtime_api.h>

namespace lockstep {

/// Before a tap's launch. It does nothing outside a capture, as does the next.
void overlap_last_tap(cudaStream_t stream);

/// After the launch.
void note_last_tap(cudaStream_t stream);

}  // namespace lockstep
