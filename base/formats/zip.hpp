#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "base/formats/stored_tensor.hpp"

namespace lockstep {

/// By the signature of a member, or of an empty archive. "PK" alone could be the length with which
/// a safetensors file begins.
constexpr bool is_zip(std::string_view start) {
  return start.starts_with("PK\3\4") || start.starts_with("PK\5\6");
}

/// The members of a zip archive, by name. Zip64 is understood. Throws UsageError.
std::map<std::string, StoredBytes> read_zip(std::span<const std::byte> bytes);

}  // namespace lockstep
