#pragma once

// What a pair needs of the host, on either backend.

#include <filesystem>
#include <vector>

#include "base/clock.hpp"
#include "launch/doctor/diagnosis.hpp"

namespace lockstep {

/// Empty if there is none.
std::filesystem::path program_in_path(std::string_view name);

/// Unless this is usable, no pair may be started: another MPI's launcher would not tell the ranks
/// what they are, so each would start a launcher again.
Diagnosis examine_mpirun(Seconds limit);

Diagnosis examine_shared_memory();

/// `of_ranks` are the numbers of cores that a real pair's ranks got, if one ran.
Diagnosis examine_cores(const std::vector<int>& of_ranks);

}  // namespace lockstep
