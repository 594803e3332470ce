#include "checks/drain_log.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "lockstep/events.hpp"

namespace lockstep {

void DrainLog::add(const SnapshotPair& pair) {
  ++rounds_;
  const auto& entries = pair[0].layout->entries();
  if (const Layout::Entry* tokens = pair[0].layout->find("tokens")) {
    const Extents& shape = tokens->watch.spec.shape;
    batch_ = shape.empty() ? 1 : shape[0];
    depth_ = shape.size() > 1 ? shape[1] : 1;
  }
  const auto epoch = std::ranges::find(entries, Role::advance,
                                       [](const Layout::Entry& entry) { return entry.watch.role; });
  if (epoch == entries.end()) return;
  const Epochs now{pair[0].view(*epoch).bits(0), pair[1].view(*epoch).bits(0)};
  if (!epochs_) epochs_ = {{{now[0]}, {now[1]}}};
  for (int rank = 0; rank < 2; ++rank) epochs_->at(rank)[1] = now.at(rank);
}

void DrainLog::emit(const std::string& request, const std::string& variant,
                    const Finding* first_finding) {
  if (rounds_ == 0) return;
  const std::string epochs = epochs_ ? fmt::format("[[{}],[{}]]", fmt::join((*epochs_)[0], ","),
                                                   fmt::join((*epochs_)[1], ","))
                                     : "null";
  const std::string check(first_finding == nullptr ? "" : name_of(first_finding->check));
  events::emit("verdict", request.c_str(),
               {{"variant", variant},
                {"verdict", first_finding == nullptr ? "pass" : "fail"},
                {"check", check},
                {"rounds", rounds_},
                {"batch", batch_},
                {"depth", depth_},
                {"epochs", epochs, LOCKSTEP_FIELD_JSON}});
  *this = {};
}

}  // namespace lockstep
