#include "tests/support/explorer.hpp"

#include <algorithm>
#include <map>

namespace lockstep::test {
namespace {

constexpr std::size_t kWords = mailbox_words(1);
constexpr std::size_t kCells = std::size_t{2} * kSlots * ScriptedPort::kLanes;

/// A rank after some history.
struct RankState {
  std::vector<Word> history;
  std::optional<ScriptedPort::Need> need;
  RankOutcome outcome;
  std::vector<std::pair<std::size_t, Word>> stores;  ///< By cell.
};

/// Each rank's state by its number, and for each cell and writer how many stores have arrived.
struct State {
  std::array<std::uint32_t, 2> ranks{};
  std::array<std::array<std::uint8_t, 2>, kCells> arrived{};
  std::array<Word, kCells> memory{};

  // NOLINTNEXTLINE(modernize-use-nullptr): it sees the 0 that the compiler compares with.
  auto operator<=>(const State&) const = default;
};

class Explorer {
 public:
  Explorer(const RankProgram& program, std::optional<int> impatient)
      : program_(&program), impatient_(impatient) {}

  Exploration run() {
    reach({{rank_after(0, {}), rank_after(1, {})}}, 0);
    for (std::size_t at = 0; at < states_.size() && !found_.has_wrong_data; ++at) {
      const State state = *states_[at];
      for (int rank = 0; rank < 2; ++rank) {
        step(state, rank, at);
        deliver(state, rank, at);
      }
      if (!ranks_[state.ranks[0]].need && !ranks_[state.ranks[1]].need) ends_.push_back(at);
    }
    found_.states = states_.size();
    found_.has_deadlock = !found_.has_wrong_data && !all_reach_an_end();
    return found_;
  }

 private:
  [[nodiscard]] std::size_t cell_of(const Word* address) const {
    const auto word = static_cast<std::size_t>(address - boxes_.data());
    return word / kSupport * ScriptedPort::kLanes + word % kSupport;
  }

  std::uint32_t rank_after(int rank, const std::vector<Word>& history) {
    const auto [known, is_new] = numbers_.try_emplace({rank, history}, ranks_.size());
    if (!is_new) return known->second;
    ScriptedPort port(history);
    const RankOutcome outcome =
        (*program_)(port, rank, {&boxes_.at(rank * kWords), &boxes_.at((1 - rank) * kWords)});
    RankState state{history, port.need, outcome};
    for (const auto& [to, word] : port.stores) state.stores.emplace_back(cell_of(to), word);
    // All that is left of a rank that has finished is its stores.
    if (!port.need)
      known->second = finished_.try_emplace(state.stores, known->second).first->second;
    ranks_.push_back(std::move(state));
    found_.has_wrong_data |= outcome.took_wrong_data;
    found_.has_cut_off |= outcome.was_cut_off;
    return known->second;
  }

  void step(const State& state, int rank, std::size_t from) {
    const RankState now = ranks_[state.ranks.at(rank)];
    if (!now.need) return;
    const auto go_on_with = [&](const std::vector<Word>& history) {
      State next = state;
      next.ranks.at(rank) = rank_after(rank, history);
      reach(next, from);
    };
    std::vector<Word> history = now.history;
    if (now.need->load != nullptr) {
      history.push_back(state.memory.at(cell_of(now.need->load)));
      return go_on_with(history);
    }
    history.resize(now.need->wait_began);
    go_on_with(history);
    if (rank != impatient_) return;
    history.resize(now.history.size());  // Any poll that fails will do, so it is one of zeros.
    history.push_back(1);
    go_on_with(history);
  }

  void deliver(const State& state, int rank, std::size_t from) {
    std::array<std::uint8_t, kCells> issued{};
    for (const auto& [cell, word] : ranks_[state.ranks.at(rank)].stores) {
      if (issued.at(cell)++ != state.arrived.at(cell).at(rank)) continue;
      State next = state;
      next.memory.at(cell) = word;
      ++next.arrived.at(cell).at(rank);
      reach(next, from);
    }
  }

  void reach(const State& state, std::size_t from) {
    const auto [known, is_new] = indices_.try_emplace(state, states_.size());
    if (is_new) {
      states_.push_back(&known->first);
      predecessors_.emplace_back();
    }
    predecessors_[known->second].push_back(from);
  }

  [[nodiscard]] bool all_reach_an_end() const {
    std::vector<bool> reaches(states_.size());
    for (std::vector<std::size_t> open = ends_; !open.empty();) {
      const std::size_t at = open.back();
      open.pop_back();
      if (reaches[at]) continue;
      reaches[at] = true;
      open.insert(open.end(), predecessors_[at].begin(), predecessors_[at].end());
    }
    return std::count(reaches.begin(), reaches.end(), false) == 0;
  }

  const RankProgram* program_;
  std::optional<int> impatient_;
  std::array<Word, 2 * kWords> boxes_{};  ///< Only its addresses are used.
  std::vector<RankState> ranks_;
  std::map<std::pair<int, std::vector<Word>>, std::uint32_t> numbers_;
  std::map<decltype(RankState::stores), std::uint32_t> finished_;
  std::map<State, std::size_t> indices_;
  std::vector<const State*> states_;
  std::vector<std::vector<std::size_t>> predecessors_;
  std::vector<std::size_t> ends_;
  Exploration found_;
};

}  // namespace

Exploration explore(const RankProgram& program, std::optional<int> impatient) {
  return Explorer(program, impatient).run();
}

}  // namespace lockstep::test
