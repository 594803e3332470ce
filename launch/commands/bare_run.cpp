#include "launch/commands/bare_run.hpp"

#include <fmt/format.h>

#include "launch/failure.hpp"
#include "launch/supervisor/result_files.hpp"

namespace lockstep {

ExitCode run_bare_command(const RunOptions& options, const BareCommand& command) {
  const RunFolder folder = open_run_folder(options.out, kRunSubfolders);
  write_junit(options.junit, Result{});
  Result result;
  try {
    command(folder, result);
  } catch (const std::exception&) {
    const Error error = current_error();
    result.abandon(error.code(), error.what());
  }

  for (const std::string& note : result.notes) say(fmt::format("note: {}\n", note));
  std::filesystem::path file;
  try {
    write_junit(options.junit, result);
    if (options.out.empty() && result.cases.empty() && result.findings.empty() &&
        !has_recordings(folder.path)) {
      discard_run_folder(folder.path);
    } else {
      file = write_result(folder.path, result);
    }
  } catch (const Error& error) {
    withdraw_verdict(result, error, options.junit);
  }
  print_ending(Console(Job{}), result, file);
  return result.exit_code;
}

}  // namespace lockstep
