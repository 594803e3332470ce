#pragma once

// Facts about this machine. One that can't be had is empty.

#include <string>

namespace lockstep {

std::string host_name();
/// Processes with the same one read the same clock, whatever their containers call the host.
std::string boot_id();
/// Such as "Linux 6.8.0 x86_64".
std::string system_name();
std::string processor_name();

}  // namespace lockstep
