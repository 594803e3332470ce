#include "rig/links.hpp"

#include <fmt/format.h>

#include "base/error.hpp"

namespace lockstep {

std::vector<std::unique_ptr<Link>> connect_links(const RunOptions& options, Backend& backend,
                                                 std::vector<std::string>& notes,
                                                 const Claims& drafter) {
  const LinkKind other = gather_link_of(backend.kind());
  const bool only_other = options.links.empty() && !drafter.can_use(LinkKind::peer);
  std::vector<std::unique_ptr<Link>> links;
  for (const LinkKind kind : only_other ? std::vector{other} : options.links) {
    if (!drafter.can_use(kind)) {
      throw UsageError(fmt::format("the drafter can't use the {} link", name_of(kind)));
    }
    links.push_back(backend.connect(kind));
  }
  if (!links.empty()) return links;
  try {
    links.push_back(backend.connect(LinkKind::peer));
  } catch (const MachineError& error) {
    if (!drafter.can_use(other)) throw;
    const std::string_view reason = error.what();
    notes.push_back(fmt::format("using the {} link, because {}", name_of(other),
                                reason.substr(0, reason.rfind(';'))));
    links.push_back(backend.connect(other));
  }
  return links;
}

}  // namespace lockstep
