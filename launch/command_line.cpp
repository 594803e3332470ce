#include "launch/command_line.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "base/table.hpp"
#include "checks/check.hpp"
#include "launch/config_file.hpp"
#include "launch/option_table.hpp"
#include "rig/workloads/workload.hpp"

namespace lockstep {
namespace {

constexpr std::string_view kExitCodes =
    "Exit codes: 0 passed, 1 a check failed, 2 bad usage or input, 3 this machine can't run it.";

template <class Table, class Row>
std::string describe_table(std::string_view title, const Table& table,
                           std::string_view Row::*text) {
  std::string lines = fmt::format("{}:\n", title);
  for (const Row& row : table) lines += fmt::format("  {:<16}{}\n", row.name, row.*text);
  return lines + '\n';
}

std::string describe_choices() {
  return describe_table("Workloads", all_workloads(), &Workload::description) +
         describe_table("Checks, and when each fails", kChecks, &CheckInfo::fails_when) +
         describe_table("Faults", kFaults, &FaultInfo::description) + std::string(kExitCodes);
}

void declare_options(CLI::App& check) {
  for (const OptionInfo& info : check_options()) {
    const std::string name(info.name);
    CLI::Option* option = info.value.empty()
                              ? check.add_flag(name)->disable_flag_override()
                              : check.add_option(name)->type_name(std::string(info.value));
    option->description(std::string(info.help))->group(std::string(info.group));
    option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }
}

/// A list may be given in several parts. Any other option counts as it was given last.
Settings given_settings(const CLI::App& check) {
  Settings settings;
  for (const OptionInfo& info : check_options()) {
    const auto& values = check.get_option(std::string(info.name))->results();
    if (values.empty()) continue;
    settings.emplace(info.name,
                     info.value == "LIST" ? fmt::to_string(fmt::join(values, ",")) : values.back());
  }
  return settings;
}

/// These come first, since even a refusal is reported there.
void read_destinations(const Settings& settings, RunOptions& options) {
  const auto path = [&settings](std::string_view name) {
    const auto found = settings.find(name);
    return found == settings.end() ? std::string() : found->second;
  };
  const RunOptions paths{.input = path("--input"),
                         .baseline = path("--baseline"),
                         .junit = path("--junit"),
                         .save = path("--save"),
                         .out = path("--out")};
  options = {};
  check_paths(paths);
  options = {.junit = paths.junit, .out = paths.out};
}

void read_options(Settings settings, RunOptions& options) {
  if (const auto config = settings.find("--config"); config != settings.end()) {
    settings.merge(read_config_file(config->second));  // The command line's stay.
    read_destinations(settings, options);
  }
  std::vector<std::string_view> given;
  for (const OptionInfo& info : check_options()) {
    const auto found = settings.find(info.name);
    if (found == settings.end()) continue;
    given.push_back(info.name);
    info.read({info.name, found->second}, options);
  }
  check_combination(given, options);
}

}  // namespace

Invocation parse_command_line(std::span<char* const> arguments) {
  CLI::App app("Checks that two ranks of a speculative-decoding drafter stay in lockstep.",
               "lockstep");
  app.set_version_flag("--version", "lockstep " LOCKSTEP_VERSION);
  app.footer(std::string(kExitCodes));
  app.allow_extras();
  CLI::App& check =
      *app.add_subcommand("check", "Run a matrix of cases on two ranks and give a verdict");
  check.footer(describe_choices());
  declare_options(check);

  Invocation invocation;
  try {
    app.parse(static_cast<int>(arguments.size()), arguments.data());
    const Settings settings = given_settings(check);
    read_destinations(settings, invocation.options);
    const auto extras = app.remaining(/*recurse=*/true);
    if (!check.parsed()) {
      throw UsageError(fmt::format("{}; try 'lockstep check' or 'lockstep --help'",
                                   extras.empty()
                                       ? "no command was given"
                                       : "there is no command '" + extras.front() + "'"));
    }
    if (!extras.empty()) {
      throw UsageError(fmt::format("'{}' is not an option of check; see 'lockstep check --help'",
                                   extras.front()));
    }
    read_options(settings, invocation.options);
  } catch (const CLI::CallForVersion& version) {
    invocation.reply = fmt::format("{}\n", version.what());
  } catch (const CLI::Success&) {
    invocation.reply = app.help();
  } catch (const CLI::ParseError& error) {
    invocation.error = UsageError(fmt::format("{}; see 'lockstep check --help'", error.what()));
  } catch (const Error& error) {
    invocation.error = error;
  }
  return invocation;
}

}  // namespace lockstep
