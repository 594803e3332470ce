#include "base/shared_library.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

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

std::filesystem::path own_binary() {
  Dl_info symbol{};
  link_map* object = nullptr;
  ::dladdr1(reinterpret_cast<void*>(&own_binary), &symbol, reinterpret_cast<void**>(&object),
            RTLD_DL_LINKMAP);
  return object == nullptr || *object->l_name == '\0' ? "/proc/self/exe" : object->l_name;
}

}  // namespace lockstep
