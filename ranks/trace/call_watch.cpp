#include "ranks/trace/call_watch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <initializer_list>

namespace lockstep {

std::string_view plain_function_name(std::string_view function) {
  return function.substr(0, function.find('_'));
}

std::optional<Disturbance> disturbance_of(std::string_view function) {
  std::string_view name = plain_function_name(function);
  if (!name.starts_with("cu")) return std::nullopt;
  name.remove_prefix(name.starts_with("cuda") ? 4 : 2);
  const auto begins = [name](std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts, [name](auto start) { return name.starts_with(start); });
  };
  if (begins({"Malloc", "HostAlloc", "HostRegister", "MemAlloc", "MemHostAlloc", "MemHostRegister",
              "MemCreate", "ArrayCreate", "Array3DCreate", "MipmappedArrayCreate"})) {
    return Disturbance::allocation;
  }
  if (begins({"Free", "HostUnregister", "MemFree", "MemHostUnregister", "MemRelease"}))
    return Disturbance::release;
  if (begins({"ModuleLoad", "LibraryLoad", "FuncLoad"})) return Disturbance::module_load;
  if (name.ends_with("Synchronize")) return Disturbance::synchronisation;
  if (name.starts_with("Memcpy") && !name.ends_with("Async")) return Disturbance::blocking_copy;
  return std::nullopt;
}

Finding quiet_finding(Disturbance what, std::string_view function, int rank,
                      std::optional<std::int64_t> round) {
  constexpr std::array<std::string_view, 6> kWords{
      "allocates between submission and drain; allocate in `prepare`",
      "frees memory between submission and drain; keep it until `destroy`",
      "loads a module between submission and drain; launch each kernel in the first round too",
      "synchronises between submission and drain, and so can hide a race; order the work on the "
      "stream",
      "is a blocking copy between submission and drain; copy asynchronously, and to pinned memory",
      "runs eagerly on another stream, outside the graph; use the drafter's stream, or one that "
      "waits for an event of it"};
  return {.check = Check::quiet,
          .message = fmt::format("the drafter's {} {} {}", plain_function_name(function),
                                 round ? fmt::format("in round {}", *round) : "under capture",
                                 kWords.at(static_cast<std::size_t>(what))),
          .rank = rank,
          // What escaped the capture is missing from the first replay on.
          .round = round.value_or(0),
          .actual = std::string(plain_function_name(function))};
}

}  // namespace lockstep
