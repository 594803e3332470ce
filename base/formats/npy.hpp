#pragma once

#include <string>
#include <string_view>

#include "base/formats/stored_tensor.hpp"

namespace lockstep {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Reads the header of a NumPy array. Throws UsageError, also for one that is not of numbers.
StoredTensor read_npy(std::string name, const StoredBytes& bytes);

}  // namespace lockstep
