#include "launch/command_line.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>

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

/// Those options of `check` that `exec` has too, with what they mean there.
constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kExecOptions{{
    {"--mps", "auto (the default: a private daemon if there is one GPU), on or off"},
    {"--timeout", "The longest time between the rounds that probes record (default: 30)"},
    {"--prepare-timeout", "The same before the first, and once they are closed (default: 300)"},
    {"--require", "Exit 3 unless the run has these: cuda, mps, two-gpus, or a check"},
    {"--out", "For result.json (default: a new folder in lockstep-runs/)"},
    {"--junit", "Write a JUnit XML report"},
}};

CLI::Option* declare_option(CLI::App& command, const OptionInfo& info) {
  const std::string name(info.name);
  CLI::Option* option = info.value.empty()
                            ? command.add_flag(name)->disable_flag_override()
                            : command.add_option(name)->type_name(std::string(info.value));
  return option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

void declare_commands(CLI::App& app) {
  CLI::App& check =
      *app.add_subcommand("check", "Run a matrix of cases on two ranks and give a verdict");
  check.footer(describe_choices());
  for (const OptionInfo& info : check_options()) {
    declare_option(check, info)
        ->description(std::string(info.help))
        ->group(std::string(info.group));
  }
  CLI::App& exec = *app.add_subcommand(
      "exec", "Run an engine's own two ranks, also on one GPU, and judge its probes");
  exec.footer("The engine's command comes last: lockstep exec [OPTIONS] -- COMMAND...");
  for (const auto& [name, help] : kExecOptions) {
    declare_option(exec, row_named(check_options(), name, "option"))
        ->description(std::string(help));
  }
}

/// A list may be given in several parts. Any other option counts as it was given last.
Settings given_settings(const CLI::App& command) {
  Settings settings;
  for (const OptionInfo& info : check_options()) {
    const CLI::Option* option = command.get_option_no_throw(std::string(info.name));
    if (option == nullptr || option->results().empty()) continue;
    const auto& values = option->results();
    const auto separator = info.separator();
    settings.emplace(info.name, separator
                                    ? fmt::to_string(fmt::join(values, std::string(1, *separator)))
                                    : values.back());
  }
  return settings;
}

/// These come first, since even a refusal is reported there.
void read_destinations(const Settings& settings, RunOptions& options) {
  const auto path = [&settings](std::string_view name) {
    const auto found = settings.find(name);
    return found == settings.end() ? std::string() : found->second;
  };
  const RunOptions paths{.drafter = path("--drafter"),
                         .input = path("--input"),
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
  app.allow_extras()->require_subcommand(0, 1);
  declare_commands(app);

  Invocation invocation;
  const bool is_exec = arguments.size() > 1 && std::string_view(arguments[1]) == "exec";
  const std::string name = is_exec ? "exec" : "check";
  if (is_exec) {
    const auto dashes = std::ranges::find(arguments, std::string_view("--"));
    if (dashes != arguments.end()) invocation.engine.assign(dashes + 1, arguments.end());
    arguments = arguments.first(dashes - arguments.begin());
  }
  try {
    app.parse(static_cast<int>(arguments.size()), arguments.data());
    const CLI::App& command = *app.get_subcommand(name);
    const Settings settings = given_settings(command);
    read_destinations(settings, invocation.options);
    const auto extras = app.remaining(/*recurse=*/true);
    if (!command.parsed()) {
      throw UsageError(fmt::format("{}; try 'lockstep check' or 'lockstep --help'",
                                   extras.empty()
                                       ? "no command was given"
                                       : "there is no command '" + extras.front() + "'"));
    }
    if (is_exec && invocation.engine.empty()) {
      throw UsageError(
          "exec needs the engine's command, after two dashes: lockstep exec -- COMMAND");
    }
    if (!extras.empty()) {
      throw UsageError(fmt::format("'{0}' is not an option of {1}; see 'lockstep {1} --help'",
                                   extras.front(), name));
    }
    read_options(settings, invocation.options);
  } catch (const CLI::CallForVersion& version) {
    invocation.reply = fmt::format("{}\n", version.what());
  } catch (const CLI::Success&) {
    invocation.reply = app.help();
  } catch (const CLI::ParseError& error) {
    invocation.error = UsageError(fmt::format("{}; see 'lockstep {} --help'", error.what(), name));
  } catch (const Error& error) {
    invocation.error = error;
  }
  return invocation;
}

}  // namespace lockstep
