#pragma once

// Which versions of its own formats and C ABI this build understands.

#include <cstdint>
#include <string_view>

#include "base/error.hpp"

namespace lockstep {

/// A file of a later version. It is sound, so a reader that passes over damage must not pass it.
class NewerVersionError : public UsageError {
 public:
  using UsageError::UsageError;
};

/// Whether `found` is the `name`, such as "lockstep.bundle/", and a version from 1 to `newest`.
/// A later version is a NewerVersionError, which begins with the `file` if one is given.
[[nodiscard]] bool is_known_schema(std::string_view found, std::string_view name, int newest,
                                   std::string_view file = {});

/// Throws UsageError.
void require_known_abi(std::uint32_t version);

}  // namespace lockstep
