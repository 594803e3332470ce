#pragma once

/// Marks a function that is compiled for the GPU as well as the CPU.
#ifdef __CUDACC__
#define LOCKSTEP_HD __host__ __device__
#else
#define LOCKSTEP_HD
#endif

/// On a GPU, an array stays in registers only if the loops over it are unrolled.
#ifdef __CUDA_ARCH__
#define LOCKSTEP_GPU_PRAGMA(words) _Pragma(words)
#else
#define LOCKSTEP_GPU_PRAGMA(words)
#endif

/// Compiles a loop once for each vector instruction set; the loader picks the best one.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__) && __GNUC__ >= 12
#define LOCKSTEP_VECTORISED \
  __attribute__((flatten, target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define LOCKSTEP_VECTORISED
#endif

namespace lockstep {

template <class T>
LOCKSTEP_HD constexpr T divide_up(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
LOCKSTEP_HD constexpr T round_up(T value, T multiple) {
  return divide_up(value, multiple) * multiple;
}

}  // namespace lockstep
