#include "checks/draft.hpp"

namespace lockstep {

std::optional<Draft> Draft::in(const Snapshot& snapshot) {
  const auto tokens = snapshot.find("tokens");
  const auto ids = snapshot.find("ids");
  const auto q = snapshot.find("q");
  const auto error = snapshot.find("error");
  if (!tokens || !ids || !q || !error) return std::nullopt;
  const Extents& supports = ids->spec->shape;
  if (supports.size() != 3 || q->spec->shape != supports) return std::nullopt;
  const Extents cells{supports[0], supports[1]};
  if (tokens->spec->shape != cells || error->spec->shape != cells) return std::nullopt;
  Draft draft;
  draft.tokens_ = *tokens;
  draft.ids_ = *ids;
  draft.q_ = *q;
  draft.error_ = *error;
  return draft;
}

Pick Draft::at(int row, int position) const {
  const Extents& shape = ids_.spec->shape;
  const auto cell = static_cast<std::size_t>(row * shape[1] + position);
  const auto support = static_cast<std::size_t>(shape[2]);
  Pick pick{error_.integer(cell), std::vector<std::int64_t>(support), std::vector<float>(support),
            tokens_.integer(cell)};
  for (std::size_t place = 0; place < support; ++place) {
    pick.ids[place] = ids_.integer(cell * support + place);
    pick.q[place] = q_.real(cell * support + place);
  }
  return pick;
}

}  // namespace lockstep
