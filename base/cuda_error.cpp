#include "base/cuda_error.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <string_view>

#include "base/error.hpp"

namespace lockstep {

void throw_cuda_error(cudaError_t status, const char* call, const char* file, int line) {
  const std::string_view text = call;
  throw MachineError(fmt::format("{} failed with {} ({}) at {}:{}", text.substr(0, text.find('(')),
                                 cudaGetErrorName(status), cudaGetErrorString(status),
                                 std::filesystem::path(file).filename().string(), line));
}

}  // namespace lockstep
