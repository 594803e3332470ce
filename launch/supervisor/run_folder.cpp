#include "launch/supervisor/run_folder.hpp"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <fstream>
#include <vector>

#include "base/events/event_buffer.hpp"
#include "base/events/event_file.hpp"
#include "base/file.hpp"
#include "checks/timing/round_timer.hpp"
#include "launch/embedding.hpp"
#include "rig/gate/baseline.hpp"
#include "rig/report/junit.hpp"
#include "rig/report/result_json.hpp"
#include "rig/report/summary.hpp"
#include "rig/timeline/page.hpp"
#include "rig/timeline/trace_file.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

bool is_taken(const fs::path& path) { return fs::exists(fs::symlink_status(path)); }

void require_own_result(const fs::path& result) {
  if (is_result_json(MappedFile(result).text())) return;
  throw UsageError(
      fmt::format("{} is not a Lockstep result, and would be overwritten; choose another --out",
                  result.string()));
}

/// A bundle has the ranks' state before it has its manifest.
bool is_free_or_a_bundle(const fs::path& path) {
  std::error_code error;
  if (!is_taken(path) || fs::exists(path / Bundle::kManifestName, error)) return true;
  const auto is_state = [](const fs::directory_entry& entry) {
    return entry.path().filename() == "rank0" || entry.path().filename() == "rank1";
  };
  const fs::directory_iterator entries(path, error);
  return !error && std::ranges::all_of(entries, is_state);
}

/// A run's events and timings, and what `report` has made of them. The names are common ones, so
/// the files are known by how they begin.
std::vector<fs::path> recordings_in(const fs::path& folder) {
  std::vector<fs::path> files = event_files_in(folder);
  for (int rank = 0; rank < 2; ++rank) files.push_back(rounds_file_in(folder, rank));
  files.insert(files.end(), {folder / timeline::kTraceFileName, folder / timeline::kPageFileName});
  std::erase_if(files, [](const fs::path& file) {
    constexpr std::array<std::string_view, 4> kOpenings{
        R"({"schema":"lockstep.)", EventBuffer::kSchemaName, timeline::kTraceOpening,
        timeline::kPageOpening};
    std::string start(std::ranges::max(kOpenings, {}, &std::string_view::size).size(), '\0');
    if (std::error_code ignored; fs::is_regular_file(file, ignored))
      std::ifstream(file).read(start.data(), std::ssize(start));
    return std::ranges::none_of(kOpenings, [&](auto own) { return start.starts_with(own); });
  });
  return files;
}

/// An earlier run's files all get the same number.
void set_earlier_run_aside(const fs::path& folder, std::span<const std::string_view> own_files) {
  if (is_taken(folder / kResultName)) require_own_result(folder / kResultName);
  std::vector<fs::path> names{kResultName, kSummaryName, kBaselineFileName,
                              bundle_folder_in(folder).filename()};
  // Without an earlier run, a marker is meant for this one.
  if (is_taken(folder / kResultName)) names.emplace_back(kMarkerName);
  for (const std::string_view name : own_files) {
    names.emplace_back(name);
    if (!is_taken(folder / name) || is_taken(folder / kResultName)) continue;
    throw UsageError(
        fmt::format("{} is not of a Lockstep run, and is in the way; choose another --out",
                    (folder / name).string()));
  }
  int number = 1;
  const auto aside = [&](const fs::path& name) {
    return folder / fmt::format("{}.{}{}", name.stem().string(), number, name.extension().string());
  };
  while (std::ranges::any_of(names, is_taken, aside) || is_taken(aside("events"))) ++number;
  for (const fs::path& file : recordings_in(folder)) {
    if (is_being_recorded(file)) continue;
    fs::create_directory(aside("events"));
    fs::rename(file, aside("events") / file.filename());
  }
  for (const fs::path& name : names) {
    if (is_taken(folder / name)) fs::rename(folder / name, aside(name));
  }
}

}  // namespace

RunFolder open_run_folder(const fs::path& out, std::span<const std::string_view> own_files) {
  const std::string run_id =
      fmt::format("{:%Y%m%d-%H%M%S}-{}", fmt::localtime(std::time(nullptr)), ::getpid());
  const fs::path folder = out.empty() ? fs::path("lockstep-runs") / run_id : out;
  Descriptor lock;
  try {
    fs::create_directories(folder);
    lock = Descriptor(::open(folder.c_str(), O_RDONLY | O_CLOEXEC));
    // A file system without locks is no reason to refuse.
    if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      throw UsageError(
          fmt::format("another run is using {}; choose another --out", folder.string()));
    }
    set_earlier_run_aside(folder, own_files);
  } catch (const fs::filesystem_error& error) {
    throw UsageError(fmt::format("cannot use the folder {}: {}; choose another with --out",
                                 folder.string(), error.code().message()));
  }
  write_result(folder, Result{});
  return {folder, run_id, std::move(lock)};
}

bool has_recordings(const fs::path& folder) { return !recordings_in(folder).empty(); }

void require_no_rounds_in(const fs::path& folder) {
  for (int rank = 0; rank < 2; ++rank) {
    const fs::path file = rounds_file_in(folder, rank);
    if (std::error_code error; fs::file_size(file, error) == 0 || !is_taken(file)) continue;
    throw UsageError(fmt::format(
        "{} is not of a Lockstep run, and is in the way; choose another --out", file.string()));
  }
}

fs::path bundle_folder_in(const fs::path& folder) {
  const fs::path usual = folder / kBundleFolderName;
  return is_free_or_a_bundle(usual) ? usual : folder / "lockstep-bundle";
}

std::optional<std::string> leave_bundle(const fs::path& folder, Result& result,
                                        const std::function<bool(const fs::path&)>& write) {
  const fs::path bundle = bundle_folder_in(folder);
  try {
    if (write(bundle)) result.replay = replay_command(bundle, result);
    return std::nullopt;
  } catch (const std::exception& error) {
    return std::string("the bundle could not be written: ") + error.what();
  }
}

fs::path write_result(const fs::path& folder, const Result& result) {
  replace_file(folder / kSummaryName, to_markdown(result));
  replace_file(folder / kResultName, to_json(result));
  return folder / kResultName;
}

void write_junit(const fs::path& file, const Result& result) {
  if (!file.empty()) replace_file(file, to_junit(result));
}

void discard_run_folder(const fs::path& folder) {
  std::error_code ignored;  // Only what is empty goes.
  for (const char* name : {kResultName, kSummaryName}) fs::remove(folder / name, ignored);
  for (const fs::path& file : event_files_in(folder)) fs::remove(file, ignored);
  fs::remove(folder, ignored);
  fs::remove(folder.parent_path(), ignored);
}

}  // namespace lockstep
