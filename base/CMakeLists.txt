lockstep_library(base
  SOURCES channel.cpp child.cpp error.cpp file.cpp host_device.cpp parallel.cpp
          safetensors.cpp sha256.cpp shared_library.cpp tensor.cpp
          formats/npy.cpp formats/stored_tensor.cpp formats/tensor_file.cpp formats/zip.cpp
  WITH_CUDA cuda_device.cpp cuda_error.cpp
  USES fmt::fmt nlohmann_json::nlohmann_json OpenSSL::Crypto Threads::Threads ZLIB::ZLIB
       ${CMAKE_DL_LIBS})
