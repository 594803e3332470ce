#pragma once

#include <fmt/format.h>

#include <cstddef>
#include <span>
#include <string>

namespace lockstep {

struct Gpu {
  std::string uuid;  ///< As CUDA_VISIBLE_DEVICES takes it.
  std::string name;
};

inline std::string format_uuid(std::span<const std::byte, 16> bytes) {
  std::string text = "GPU";
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    if (index == 0 || (index >= 4 && index <= 10 && index % 2 == 0)) text += '-';
    text += fmt::format("{:02x}", std::to_integer<unsigned>(bytes[index]));
  }
  return text;
}

}  // namespace lockstep
