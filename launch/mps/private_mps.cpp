#include "launch/mps/private_mps.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "base/channel.hpp"
#include "base/error.hpp"
#include "launch/mps/guardian.hpp"
#include "launch/process.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

/// A FIFO that the guardian reads and the ranks hold open.
fs::path lifeline_in(const fs::path& folder) { return folder / "ranks"; }

/// The descriptor is never closed: the kernel does that when the process ends, in whatever way.
void hold_lifeline(const fs::path& folder) {
  if (::open(lifeline_in(folder).c_str(), O_RDWR | O_CLOEXEC) < 0) {
    throw MachineError(with_errno("cannot open " + lifeline_in(folder).string()));
  }
}

fs::path make_folder() {
  // The daemon's sockets go here, and a socket's path has about a hundred bytes.
  constexpr std::size_t kLongestParent = 48;
  std::error_code error;
  const fs::path usual = fs::absolute(fs::temp_directory_path(error), error);
  const bool usable = !error && usual.native().size() <= kLongestParent;
  std::string folder = (usable ? usual : "/tmp") / (std::string(kMpsFolderPrefix) + "XXXXXX");
  if (::mkdtemp(folder.data()) == nullptr) throw MachineError(with_errno("cannot make " + folder));
  return folder;
}

/// Once it is started, the guardian owns the folder. Returns its report.
std::string start_guardian(const fs::path& folder) {
  ::mkfifo(lifeline_in(folder).c_str(), S_IRUSR | S_IWUSR);
  hold_lifeline(folder);
  const Descriptor lifeline(::open(lifeline_in(folder).c_str(), O_RDONLY | O_CLOEXEC));
  auto [report, guardians_end] = Channel::connected_pair();
  spawn_detached({own_executable(), std::string(kGuardianArgument), folder},
                 {{STDIN_FILENO, lifeline.get()}, {kGuardianReport, guardians_end.descriptor()}});
  guardians_end.close();
  return report.receive(Channel::kForever).value_or("its guardian died");
}

PrivateMps start_guarded_daemon() {
  fs::path folder;
  try {
    folder = make_folder();
    return {folder, start_guardian(folder)};
  } catch (const MachineError& error) {
    std::error_code ignored;
    if (!folder.empty()) fs::remove_all(folder, ignored);
    return {.failure = error.what()};
  }
}

}  // namespace

PrivateMps start_private_mps(const Pair& pair, const std::vector<Gpu>& gpus) {
  if (!pair.on_one_host()) return {.failure = "the ranks are on two hosts"};
  // A daemon numbers its GPUs anew, so an ordinal in this variable would mean another GPU.
  const std::string visible = gpus[0].uuid + (shares_gpu(gpus) ? "" : "," + gpus[1].uuid);
  ::setenv("CUDA_VISIBLE_DEVICES", visible.c_str(), 1);

  const PrivateMps own = pair.rank() == 0 ? start_guarded_daemon() : PrivateMps{};
  const PrivateMps peers{pair.swap_text(own.folder.native()), pair.swap_text(own.failure)};
  const PrivateMps& mps = pair.rank() == 0 ? own : peers;
  if (mps.failure.empty()) {
    if (pair.rank() == 1) hold_lifeline(mps.folder);
    point_at_mps_daemon(mps.folder);
  }
  return mps;
}

void avoid_mps() { point_at_mps_daemon("/dev/null/none"); }

}  // namespace lockstep
