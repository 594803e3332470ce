#include "base/error.hpp"

#include <cerrno>
#include <system_error>

namespace lockstep {

std::string with_errno(std::string_view what) {
  const std::string reason = std::generic_category().message(errno);
  return std::string(what) + ": " + reason;
}

}  // namespace lockstep
