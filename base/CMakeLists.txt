lockstep_library(base
  SOURCES channel.cpp child.cpp clock.cpp error.cpp escape.cpp file.cpp host_device.cpp
          line_file.cpp machine.cpp parallel.cpp safetensors.cpp sha256.cpp shared_library.cpp
          tensor.cpp versions.cpp
          formats/npy.cpp formats/stored_tensor.cpp formats/tensor_file.cpp formats/zip.cpp
          events/event_buffer.cpp events/event_file.cpp events/event_line.cpp events/recorder.cpp
          events/word_ring.cpp
  WITH_CUDA cuda_device.cpp cuda_error.cpp cuda_stopwatch.cpp events/nvtx.cpp
  WITHOUT_CUDA no_cuda.cpp
  USES fmt::fmt nlohmann_json::nlohmann_json OpenSSL::Crypto Threads::Threads ZLIB::ZLIB
       ${CMAKE_DL_LIBS})
