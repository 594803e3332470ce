#pragma once

#include <cstddef>
#include <functional>

namespace lockstep {

/// The cores that this process may run on.
int usable_cores();

/// Calls `task` for each index below `count`, on up to `threads` threads, one of them the
/// caller's. If a task throws, one of the exceptions is rethrown once all threads have ended.
void for_each_index(std::size_t count, int threads, const std::function<void(std::size_t)>& task);

}  // namespace lockstep
