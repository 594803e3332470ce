#include "rig/links.hpp"

#include <fmt/format.h>

#include "base/error.hpp"

namespace lockstep {

std::vector<std::unique_ptr<Link>> connect_links(const RunOptions& options, Backend& backend,
                                                 std::vector<std::string>& notes) {
  std::vector<std::unique_ptr<Link>> links;
  for (const LinkKind kind : options.links) links.push_back(backend.connect(kind));
  if (!links.empty()) return links;
  try {
    links.push_back(backend.connect(LinkKind::peer));
  } catch (const MachineError& error) {
    const LinkKind other = backend.kind() == BackendKind::cuda ? LinkKind::nccl : LinkKind::mpi;
    const std::string_view reason = error.what();
    notes.push_back(fmt::format("using the {} link, because {}", name_of(other),
                                reason.substr(0, reason.rfind(';'))));
    links.push_back(backend.connect(other));
  }
  return links;
}

}  // namespace lockstep
