#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/number.hpp"
#include "checks/finding.hpp"
#include "launch/commands/commands.hpp"
#include "launch/options/options.hpp"
#include "launch/program/program.hpp"
#include "rig/bench/step.hpp"
#include "rig/workloads/workload.hpp"

namespace lockstep {
namespace {

constexpr std::string_view kExitCodes =
    "Exit codes: 0 passed, 1 a check failed, 2 bad usage or input, 3 this machine can't run it.";

template <class Table, class Row>
std::string describe_table(std::string_view title, const Table& table,
                           std::string_view Row::*text) {
  std::string lines = fmt::format("{}:\n", title);
  for (const Row& row : table) lines += fmt::format("  {:<21}{}\n", row.name, row.*text);
  return lines + '\n';
}

std::string describe_choices() {
  return describe_table("Workloads", all_workloads(), &Workload::description) +
         describe_table("Checks, and when each fails", kChecks, &CheckInfo::fails_when) +
         describe_table("Faults", all_faults(), &FaultInfo::description) + std::string(kExitCodes);
}

void declare_command(CLI::App& app, const CommandInfo& info) {
  CLI::App& command = *app.add_subcommand(std::string(info.name), std::string(info.description));
  const bool is_check = info.name == "check";
  const std::string lead =
      info.name == "bench" ? describe_table("Steps", all_steps(), &StepInfo::description)
                           : fmt::format("lockstep {} [OPTIONS] {}\n\n", info.name, info.operands);
  command.footer(is_check ? describe_choices() : lead + std::string(kExitCodes));
  for (const auto& [name, help] : info.options) {
    const OptionInfo& about = row_named(all_options(), name, "option");
    CLI::Option* option =
        about.value.empty()
            ? command.add_flag(std::string(name))->disable_flag_override()
            : command.add_option(std::string(name))->type_name(std::string(about.value));
    option->description(std::string(help.empty() ? about.help : help));
    option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    if (is_check) option->group(std::string(about.group));
  }
}

/// A list may be given in several parts. Any other option counts as it was given last.
Settings given_settings(const CLI::App& command) {
  Settings settings;
  for (const OptionInfo& info : all_options()) {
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

/// These come first, since even a refusal is reported there, with the size of a group.
void read_destinations(const Settings& settings, Options& options,
                       const std::vector<std::string>& operands = {}) {
  options = {};
  const auto given = settings.find("--ranks");
  const long ranks = given == settings.end() ? 0 : std::strtol(given->second.c_str(), nullptr, 10);
  options.place.ranks =
      ranks >= 1 && ranks <= kMaxRanks ? static_cast<int>(ranks) : usual_ranks(settings);
  options.output = output_from(settings, operands);
}

void read_options(Settings settings, Options& options) {
  if (const auto config = settings.find("--config"); config != settings.end()) {
    settings.merge(read_config_file(config->second));  // The command line's stay.
    read_destinations(settings, options);
  }
  options = options_from(settings);
}

/// `extras` are the words that CLI11 had no use for, and `rest` those after two dashes.
std::vector<std::string> read_operands(const CommandInfo& command, std::vector<std::string> extras,
                                       std::span<char* const> rest) {
  const std::string usage = fmt::format("lockstep {} [OPTIONS] {}", command.name, command.operands);
  if (command.operands.starts_with("--") && (rest.empty() || !extras.empty()) &&
      (extras.empty() || !extras[0].starts_with('-'))) {
    throw UsageError("the command goes after two dashes: " + usage);
  }
  for (const std::string& word : extras) {
    if (!word.starts_with('-') && command.most_operands > 0) continue;
    throw UsageError(fmt::format("'{0}' is not an option of {1}; see 'lockstep {1} --help'", word,
                                 command.name));
  }
  extras.insert(extras.end(), rest.begin(), rest.end());
  if (extras.size() < command.least_operands) throw UsageError("the usage is: " + usage);
  if (extras.size() > command.most_operands) {
    throw UsageError(fmt::format("{} takes at most {}; the usage is: {}", command.name,
                                 counted(static_cast<int>(command.most_operands), "argument"),
                                 usage));
  }
  return extras;
}

}  // namespace

Invocation parse_command_line(std::span<char* const> arguments) {
  CLI::App app("Finds tensor-parallel ranks that diverge, and speculation that is not lossless.",
               "lockstep");
  app.set_version_flag("--version", std::string(), "Print the version, and how it was built");
  app.footer(std::string(kExitCodes));
  app.allow_extras()->require_subcommand(0, 1);
  for (const CommandInfo& info : all_commands()) declare_command(app, info);

  Invocation invocation;
  const std::string_view name = arguments.size() > 1 ? arguments[1] : "";
  const std::size_t dashes =
      std::ranges::find(arguments, std::string_view("--")) - arguments.begin();
  try {
    app.parse(static_cast<int>(dashes), arguments.data());
    const auto extras = app.remaining(/*recurse=*/true);
    if (app.get_subcommands().empty()) {
      throw UsageError(fmt::format("{}; try 'lockstep check' or 'lockstep --help'",
                                   extras.empty()
                                       ? "no command was given"
                                       : "there is no command '" + extras.front() + "'"));
    }
    const CLI::App& command = *app.get_subcommands().front();
    invocation.command = &row_named(all_commands(), command.get_name(), "command");
    const Settings settings = given_settings(command);
    read_destinations(settings, invocation.options, extras);
    invocation.operands = read_operands(*invocation.command, extras,
                                        arguments.subspan(std::min(dashes + 1, arguments.size())));
    read_options(settings, invocation.options);
  } catch (const CLI::CallForVersion&) {
    invocation.reply = describe_version();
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
