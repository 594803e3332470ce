#pragma once

// Which versions of its own formats this build understands.

#include <string_view>

namespace lockstep {

/// Whether `found` is the `name`, such as "lockstep.bundle/", and a version from 1 to `newest`.
/// A later version is a UsageError, which begins with the `file` if one is given.
[[nodiscard]] bool is_known_schema(std::string_view found, std::string_view name, int newest,
                                   std::string_view file = {});

}  // namespace lockstep
