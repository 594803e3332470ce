lockstep_library(ranks
  SOURCES claims.cpp gpu_census.cpp link.cpp link_test.cpp pair.cpp pulse.cpp selector_drafter.cpp
          host/backend.cpp host/message_link.cpp host/shared_window.cpp
          plugin/plugin.cpp plugin/plugin_drafter.cpp plugin/services.cpp
  WITH_CUDA cuda/backend.cpp cuda/graph.cpp cuda/ipc_link.cpp cuda/nccl_library.cpp
            cuda/nccl_link.cpp cuda/word_stream.cu
  WITHOUT_CUDA no_cuda.cpp
  USES lockstep::checks lockstep::kernels MPI::MPI_C)
target_compile_definitions(lockstep_ranks PUBLIC OMPI_SKIP_MPICXX)
