// launch/install, with stand-ins for the programs that it asks.

#include "base/file.hpp"
#include "tests/support/expect.hpp"
#include "tests/support/process.hpp"

namespace lockstep::test {
namespace {

/// Returns what the script said, and then what apt-get was asked.
std::pair<Outcome, std::string> install_as(const std::string& user_id, const Words& arguments) {
  const TempFolder tools;
  const auto stand_in = [&tools](const char* name, const std::string& body) {
    replace_file(tools / name, "#!/bin/sh\n" + body);
    std::filesystem::permissions(tools / name, std::filesystem::perms::owner_all);
  };
  stand_in("id", "echo " + user_id);
  stand_in("sudo", "exit 1");
  stand_in("apt-get", R"(echo "$@" >> asked)");
  const std::string script = LOCKSTEP_SOURCE_DIR "/launch/install";
  Launched launched(Words{"sh", "-c", R"(PATH="$0:$PATH" exec "$@")", tools.path(), script} +
                    arguments);
  const Outcome outcome = launched.finish();
  return {outcome, read_file(launched.folder() / "asked")};
}

TEST(Install, TouchesNothingWhenNothingIsMissing) {
  const auto [outcome, asked] = install_as("0", {"--tests"});
  EXPECT_EQ(outcome.exit_code, 0);
  EXPECT_EQ(outcome.text() + asked, "");
}

TEST(Install, InstallsOnlyWhatIsMissing) {
  const auto [outcome, asked] = install_as("0", {"sh:dash", "no-such-program:its-package"});
  EXPECT_EQ(outcome.exit_code, 0);
  EXPECT_TRUE(has(asked, "--no-install-recommends its-package\n"));
}

TEST(Install, PrintsTheCommandForAUserWithoutTheRight) {
  const auto [outcome, asked] = install_as("1000", {"no-such-program:its-package"});
  EXPECT_EQ(outcome.exit_code, 3);
  EXPECT_TRUE(has(outcome.err, "sudo apt-get install its-package\n"));
  EXPECT_EQ(asked, "");
}

}  // namespace
}  // namespace lockstep::test
