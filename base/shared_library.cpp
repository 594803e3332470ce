#include "base/shared_library.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include "base/error.hpp"

namespace lockstep {

SharedLibrary::SharedLibrary(const std::string& file, std::string_view advice)
    : advice_(advice), handle_(::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) fail();
}

void* SharedLibrary::address_of(const char* name) const {
  void* address = ::dlsym(handle_, name);
  if (address == nullptr) fail();
  return address;
}

void SharedLibrary::fail() const {
  throw MachineError(fmt::format("{}; {}", ::dlerror(), advice_));
}

}  // namespace lockstep
