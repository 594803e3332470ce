#include "launch/supervisor/run_folder.hpp"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>

#include "base/file.hpp"
#include "rig/report/result_json.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr const char* kResultName = "result.json";

void set_earlier_result_aside(const fs::path& folder) {
  const fs::path result = folder / kResultName;
  if (!fs::exists(fs::symlink_status(result))) return;
  const MappedFile file(result);
  if (!is_result_json({reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()})) {
    throw UsageError(
        fmt::format("{} is not a Lockstep result, and would be overwritten; choose another --out",
                    result.string()));
  }
  for (int number = 1;; ++number) {
    const fs::path aside = folder / fmt::format("result.{}.json", number);
    if (!fs::exists(fs::symlink_status(aside))) return fs::rename(result, aside);
  }
}

}  // namespace

RunFolder open_run_folder(const fs::path& out) {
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
    set_earlier_result_aside(folder);
  } catch (const fs::filesystem_error& error) {
    throw UsageError(fmt::format("cannot use the folder {}: {}; choose another with --out",
                                 folder.string(), error.code().message()));
  }
  write_result(folder, Result{});
  return {folder, std::move(lock)};
}

fs::path write_result(const fs::path& folder, const Result& result) {
  replace_file(folder / kResultName, to_json(result));
  return folder / kResultName;
}

void discard_run_folder(const fs::path& folder) {
  std::error_code ignored;  // Only what is empty goes.
  fs::remove(folder / kResultName, ignored);
  fs::remove(folder, ignored);
  fs::remove(folder.parent_path(), ignored);
}

}  // namespace lockstep
