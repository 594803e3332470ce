#include "base/versions.hpp"

#include <fmt/format.h>

#include <charconv>

#include "base/error.hpp"
#include "base/escape.hpp"
#include "lockstep/drafter.h"

namespace lockstep {

bool is_known_schema(std::string_view found, std::string_view name, int newest,
                     std::string_view file) {
  if (!found.starts_with(name)) return false;
  int version = 0;
  const char* end = found.data() + found.size();
  if (std::from_chars(found.data() + name.size(), end, version).ptr != end) return false;
  if (version <= newest) return version >= 1;
  throw NewerVersionError(
      fmt::format("{}{}{}{} needs a newer Lockstep; this one reads up to version {}",
                  escape_terminal(file), file.empty() ? "" : ": ", name, version, newest));
}

void require_known_abi(std::uint32_t version) {
  if (version >= 1 && version <= LOCKSTEP_ABI_VERSION) return;
  throw UsageError(fmt::format(
      "its ABI version is {}, and this Lockstep has {}; build against its lockstep/drafter.h",
      version, LOCKSTEP_ABI_VERSION));
}

}  // namespace lockstep
