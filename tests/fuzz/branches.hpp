#pragma once

#include <cstddef>

namespace lockstep::test {

/// How many different branches this thread has taken. It stays 0 without LOCKSTEP_FUZZ.
std::size_t branches_taken();

}  // namespace lockstep::test
