#pragma once

#include <filesystem>
#include <string_view>

namespace lockstep {

inline constexpr const char* kMpsControl = "nvidia-cuda-mps-control";

/// The first argument that makes this program a guardian. The second is the daemon's folder.
inline constexpr std::string_view kGuardianArgument = "--mps-guardian";
/// How the name of that folder begins. The guardian removes it, and so takes no other.
inline constexpr std::string_view kMpsFolderPrefix = "lockstep-mps-";
/// On this descriptor the guardian sends one message: empty once the daemon is up, or why not.
inline constexpr int kGuardianReport = 3;

/// Runs a private MPS daemon until standard input closes, which happens however the ranks end,
/// and then removes the daemon and its folder. It outlives the ranks in a session of its own.
int guard_mps_daemon(const std::filesystem::path& folder);

/// Waits for the guardian to remove the folder, but no longer than it gives the daemon to quit.
void await_daemons_end(const std::filesystem::path& folder);

/// Makes this process, and its children, use the daemon in the folder.
void point_at_mps_daemon(const std::filesystem::path& folder);

}  // namespace lockstep
