lockstep_library(kernels
  SOURCES bias_table.cpp selector.cpp
          host/bias.cpp host/merge.cpp host/propose.cpp host/selector.cpp
  WITH_CUDA cuda/launch_plan.cpp cuda/selector.cu faults/faulty_kernels.cu
  USES lockstep::base)

set_source_files_properties(faults/faulty_kernels.cu PROPERTIES SKIP_UNITY_BUILD_INCLUSION TRUE)

# What only tests and benchmarks run. It is slow to compile.
if(LOCKSTEP_HAS_CUDA)
  lockstep_library(yardsticks
    SOURCES cuda/both_ranks.cu cuda/unfused.cu
    USES lockstep::kernels CUDA::cudart_static)
  set_target_properties(lockstep_yardsticks PROPERTIES EXCLUDE_FROM_ALL TRUE UNITY_BUILD FALSE)
endif()
