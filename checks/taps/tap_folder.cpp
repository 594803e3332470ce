#include "checks/taps/tap_folder.hpp"

#include <fmt/format.h>
#include <algorithm>
#include "base/error.hpp"
#include "base/file.hpp"
#include "base/ranks.hpp"

namespace lockstep {

TapFolder::TapFolder(std::filesystem::path path) : path_(std::move(path)) {
  std::filesystem::create_directory(path_);
  replace_file(path_ / "notes.jsonl", "");
  file_.open(path_ / "notes.jsonl");
}

bool TapFolder::read() {
  for (std::string text; std::getline(file_, text);) {
    unfinished_line_ += text;
    if (!file_.eof()) take_note(parse_shallow(std::exchange(unfinished_line_, {})));
  }
  file_.clear();

  if (is_abandoned_) {
    abandon();  // Some rings may be new.
    return false;
  }
  bool has_news = false;
  for (auto& [name, ring] : rings_) {
    has_news = ring.reader.read() || has_news;
    if (!ring.has_group && !trim_backlog(ring.reader.steps())) ring.reader.steps().clear();
  }
  find_undecided();
  return has_news;
}

std::optional<SentTokens> TapFolder::take_tokens() {
  if (tokens_.empty()) return std::nullopt;
  SentTokens oldest = std::move(tokens_.front());
  tokens_.pop_front();
  return oldest;
}

void TapFolder::abandon() {
  is_abandoned_ = true;
  for (const auto& [name, ring] : rings_) ring.reader.abandon();
}

void TapFolder::take_note(const Json& note) {
  const std::string kind = note.at("note");
  if (kind == "place") {
    const Place place{note.at("model"),
                      note.at("module"),
                      note.at("what"),
                      value_at<TapRole>(note, "role", kTapRoleNames),
                      value_at<Layer>(note, "layer", kLayerNames),
                      note.at("ranks")};
    rings_.at(note.at("ring")).reader.add_place(*places_.insert(place).first);
  } else if (kind == "ring") {
    const std::string name = note.at("ring");
    rings_.emplace(name,
                   Ring{note.at("job"), note.at("rank"), {path_ / name, note.at("first_step")}});
    admit_rings();
  } else if (kind == "group") {
    add_group(note);
  } else if (kind == "compiling") {
    notes_.compiling.insert(note.at("pid").get<std::int64_t>());
  } else if (kind == "compiled") {
    notes_.compiling.erase(note.at("pid").get<std::int64_t>());
  } else if (kind == "tokens") {
    tokens_.push_back({path_ / std::filesystem::path(note.at("file").get<std::string>()).filename(),
                       note.at("rank"), note.at("step"), note.at("left_out")});
  } else if (kind == "request_left_out") {
    ++notes_.requests_left_out[note.at("text")];
  } else if (kind == "gap") {
    notes_.gaps.insert(note.at("text").get<std::string>());
  } else if (kind == "ignored") {
    notes_.ignored.insert(note.at("text").get<std::string>());
  } else if (kind == "engine") {
    notes_.engine = note.at("text");
  } else if (kind == "crash") {
    notes_.has_crashed = true;
  } else if (kind == "pytorch") {
    notes_.has_pytorch = true;
  } else {
    throw MachineError(note.at("text"));
  }
}

void TapFolder::add_group(const Json& note) {
  const std::string job = note.at("job");
  const std::vector<int> ranks = note.at("ranks");
  for (std::size_t index = 0; index < groups_.size(); ++index) {
    if (jobs_[index] == job && groups_[index].ranks() == ranks) return;
  }
  if (ranks.size() > kMaxRanks)
    throw MachineError(
        fmt::format("a group has {} ranks, and {} is the most", ranks.size(), kMaxRanks));
  const std::string plain = name_ranks(ranks) + note.value("label", "");
  std::string name = plain;
  for (int repeat = 2; std::ranges::count(groups_, name, &TapGroup::name) > 0; ++repeat)
    name = fmt::format("{} ({})", plain, repeat);
  groups_.emplace_back(name, ranks, value_at<GroupSource>(note, "source", kGroupSourceNames));
  jobs_.push_back(job);
  admit_rings();
}

void TapFolder::admit_rings() {
  for (auto& [name, ring] : rings_) {
    for (std::size_t index = 0; index < groups_.size() && !ring.has_group; ++index)
      ring.has_group = jobs_[index] == ring.job && groups_[index].admit(ring.rank, ring.reader);
  }
}

void TapFolder::find_undecided() {
  std::map<int, StepReader*> readers;
  for (auto& [name, ring] : rings_) {
    if (const RankStep* open = ring.reader.open_step();
        !ring.has_group && open != nullptr && open->is_joint)
      readers.emplace(ring.rank, &ring.reader);
  }
  undecided_.reset();
  if (readers.empty()) return;
  std::vector<int> ranks;
  ranks.reserve(readers.size());
  for (const auto& [rank, reader] : readers) ranks.push_back(rank);
  undecided_.emplace(name_ranks(ranks), ranks, GroupSource::guessed);
  for (const auto& [rank, reader] : readers) undecided_->admit(rank, *reader);
}

std::int64_t TapFolder::steps_without_group() const {
  std::int64_t most = 0;
  for (const auto& [name, ring] : rings_) {
    if (!ring.has_group) most = std::max(most, ring.reader.next_step());
  }
  return most;
}

}  // namespace lockstep
