#include "launch/supervisor/run_folder.hpp"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <vector>

#include "base/file.hpp"
#include "rig/gate/baseline.hpp"
#include "rig/report/junit.hpp"
#include "rig/report/result_json.hpp"
#include "rig/report/summary.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

bool is_taken(const fs::path& path) { return fs::exists(fs::symlink_status(path)); }

void require_own_result(const fs::path& result) {
  const MappedFile file(result);
  if (is_result_json({reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()}))
    return;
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

/// An earlier run's files all get the same number.
void set_earlier_run_aside(const fs::path& folder, std::span<const std::string_view> subfolders) {
  if (is_taken(folder / kResultName)) require_own_result(folder / kResultName);
  std::vector<fs::path> names{kResultName, kSummaryName, kBaselineFileName,
                              bundle_folder_in(folder).filename()};
  for (const std::string_view name : subfolders) {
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
  while (std::ranges::any_of(names, is_taken, aside)) ++number;
  for (const fs::path& name : names) {
    if (is_taken(folder / name)) fs::rename(folder / name, aside(name));
  }
}

}  // namespace

RunFolder open_run_folder(const fs::path& out, std::span<const std::string_view> subfolders) {
  fs::path folder = out;
  if (folder.empty()) {
    folder = fmt::format("lockstep-runs/{:%Y%m%d-%H%M%S}-{}", fmt::localtime(std::time(nullptr)),
                         ::getpid());
  }
  Descriptor lock;
  try {
    fs::create_directories(folder);
    lock = Descriptor(::open(folder.c_str(), O_RDONLY | O_CLOEXEC));
    // A file system without locks is no reason to refuse.
    if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      throw UsageError(
          fmt::format("another run is using {}; choose another --out", folder.string()));
    }
    set_earlier_run_aside(folder, subfolders);
  } catch (const fs::filesystem_error& error) {
    throw UsageError(fmt::format("cannot use the folder {}: {}; choose another with --out",
                                 folder.string(), error.code().message()));
  }
  write_result(folder, Result{});
  return {folder, std::move(lock)};
}

fs::path bundle_folder_in(const fs::path& folder) {
  const fs::path usual = folder / kBundleFolderName;
  return is_free_or_a_bundle(usual) ? usual : folder / "lockstep-bundle";
}

fs::path write_result(const fs::path& folder, const Result& result) {
  replace_file(folder / kSummaryName, to_markdown(result));
  replace_file(folder / kResultName, to_json(result));
  return folder / kResultName;
}

void write_junit(const fs::path& file, const Result& result) {
  // The trip through JSON mends any text that is not UTF-8.
  if (!file.empty()) replace_file(file, to_junit(result_from_json(to_json(result))));
}

void discard_run_folder(const fs::path& folder) {
  std::error_code ignored;  // Only what is empty goes.
  for (const char* name : {kResultName, kSummaryName}) fs::remove(folder / name, ignored);
  fs::remove(folder, ignored);
  fs::remove(folder.parent_path(), ignored);
}

}  // namespace lockstep
