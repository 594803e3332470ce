#include "base/events/event_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <fstream>
#include <utility>

#include "base/error.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEventFilePrefix = "events_";

fs::path buffer_of(fs::path file) { return file.replace_extension(EventBuffer::kExtension); }

/// Renames it like events_decode_7.1.jsonl, with the next number.
fs::path set_part_aside(const fs::path& file) {
  int number = 1;
  const auto numbered = [&] {
    return fs::path(file).replace_extension(fmt::format(".{}.jsonl", number));
  };
  while (fs::exists(numbered())) ++number;
  fs::rename(file, numbered());
  return numbered();
}

void salvage_buffer(const fs::path& path) {
  const EventBuffer buffer(path);
  if (!buffer.claim()) return;
  EventBuffer::Pending pending;
  buffer.read(pending, WordRing::Writers::gone);
  LineFile file(fs::path(path).replace_extension(".jsonl"));
  file.cut_back(pending.mark.file_bytes);
  file.append(pending.lines);
  buffer.remove();
}

fs::path make_way_for(const EventFileOptions& options) {
  constexpr std::size_t kLongestStage = 64;
  std::string stage = options.stage.substr(0, kLongestStage);
  std::ranges::replace_if(
      stage, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-'; }, '_');
  try {
    fs::create_directories(options.folder);
    fs::path file = fs::absolute(options.folder) /
                    fmt::format("{}{}_{}.jsonl", kEventFilePrefix, stage, options.source.pid);
    // In a container, each run may get the same process id.
    if (fs::exists(buffer_of(file))) salvage_buffer(buffer_of(file));
    const std::string opening = EventLines(options.source).opening();
    std::string found(opening.size(), '\0');
    if (fs::is_regular_file(file) && fs::file_size(file) > 0) {
      std::ifstream(file).read(found.data(), std::ssize(found));
      if (found != opening) set_part_aside(file);
    }
    return file;
  } catch (const fs::filesystem_error& error) {
    throw UsageError(
        fmt::format("cannot use {}: {}", options.folder.string(), error.code().message()));
  }
}

}  // namespace

EventFile::EventFile(const EventFileOptions& options)
    : path_(make_way_for(options)),
      part_bytes_(options.part_bytes),
      file_(path_),
      buffer_(buffer_of(path_), options.source, options.buffer_bytes) {
  buffer_.settle({.file_bytes = file_.bytes()});
}

EventFile::Loss EventFile::flush() {
  buffer_.read(pending_, WordRing::Writers::living, untold_);
  Loss loss{pending_.lost, pending_.lost == 0 ? "" : "more came than the buffer holds"};
  try {
    file_.append(pending_.lines);
    untold_ = 0;
    events_in_part_ += pending_.count + pending_.lost;
  } catch (const UsageError& error) {
    loss = {pending_.lost + pending_.count, error.what()};
    untold_ += loss.events;
  }
  buffer_.settle({pending_.end, file_.bytes()});
  if (part_bytes_ != 0 && file_.bytes() >= part_bytes_) begin_next_part();
  return loss;
}

void EventFile::begin_next_part() {
  // The part that ends takes the name of the one that it replaces, so there are at most three.
  std::string news;
  if (spare_part_) {
    fs::remove(spare_part_->first);
    append_dropped_event(news, buffer_.lines(), spare_part_->second);
  }
  const fs::path ended = set_part_aside(path_);
  const std::uint64_t carried = spare_part_ ? spare_part_->second : 0;
  if (!std::exchange(is_first_part_, false)) spare_part_ = {ended, events_in_part_};
  events_in_part_ = carried;
  file_ = LineFile(path_);
  file_.append(news);
  buffer_.settle({pending_.end, file_.bytes()});
}

std::vector<fs::path> event_files_in(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    const fs::path& file = entry.path();
    if (file.filename().string().starts_with(kEventFilePrefix) && entry.is_regular_file(ignored) &&
        (file.extension() == ".jsonl" || file.extension() == EventBuffer::kExtension)) {
      files.push_back(file);
    }
  }
  std::ranges::sort(files);
  return files;
}

bool is_being_recorded(const fs::path& file) {
  try {
    return !EventBuffer(buffer_of(file)).claim();
  } catch (const UsageError&) {
    return false;
  }
}

void salvage_events(const fs::path& folder) noexcept {
  for (const fs::path& file : event_files_in(folder)) {
    try {
      if (file.extension() == EventBuffer::kExtension) salvage_buffer(file);
    } catch (const std::exception&) {
      continue;  // The buffer stays, and `lockstep report` reads it there.
    }
  }
}

}  // namespace lockstep
