#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace lockstep {

/// A library that is loaded when first needed, and stays for the life of the process.
/// Failures are MachineErrors that end with the `advice`.
class SharedLibrary {
 public:
  SharedLibrary(const std::string& file, std::string_view advice);

  template <class Function>
  void find(const char* name, Function*& function) const {
    function = reinterpret_cast<Function*>(address_of(name));
  }

 private:
  void* address_of(const char* name) const;
  [[noreturn]] void fail() const;

  std::string advice_;
  void* handle_;
};

/// The file that holds this code: the program, or a library in another's process.
std::filesystem::path own_binary();

}  // namespace lockstep
