#include "base/machine.hpp"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <fstream>

namespace lockstep {
namespace {

utsname ask_system() {
  utsname system{};
  ::uname(&system);
  return system;
}

}  // namespace

std::string host_name() { return ask_system().nodename; }

std::string boot_id() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id;
}

std::string system_name() {
  const utsname system = ask_system();
  return fmt::format("{} {} {}", system.sysname, system.release, system.machine);
}

std::string processor_name() {
  std::ifstream facts("/proc/cpuinfo");
  for (std::string line; std::getline(facts, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "";
}

}  // namespace lockstep
