#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "base/formats/stored_tensor.hpp"

namespace lockstep {

inline constexpr std::string_view kZipMagic = "PK";

/// The members of a zip archive, by name. Zip64 is understood. Throws UsageError.
std::map<std::string, StoredBytes> read_zip(std::span<const std::byte> bytes);

}  // namespace lockstep
