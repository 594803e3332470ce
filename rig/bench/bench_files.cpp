#include "rig/bench/bench_files.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <ctime>

#include "base/escape.hpp"
#include "base/file.hpp"
#include "base/json.hpp"
#include "base/versions.hpp"
#include "rig/bench/build_info.hpp"

namespace lockstep {
namespace {

constexpr std::string_view kBenchSchema = "lockstep.bench/";
constexpr int kBenchVersion = 1;

Facts machine_in(const Json& json) {
  const Json schema = json.is_object() ? json.value("schema", Json()) : Json();
  if (!schema.is_string() ||
      !is_known_schema(schema.get<std::string>(), kBenchSchema, kBenchVersion))
    throw UsageError("it is not from lockstep bench");
  const Json machine = json.value("machine", Json());
  if (!machine.is_object() || machine.empty()) throw UsageError("it does not describe its machine");
  Facts facts;
  for (const auto& fact : machine.items())
    facts[fact.key()] =
        fact.value().is_string() ? fact.value().get<std::string>() : dump(fact.value());
  return facts;
}

}  // namespace

void BenchRun::write(const std::filesystem::path& folder, const std::string& configuration,
                     const std::string& command) const {
  const auto& [rows, environment, manifest] = kBenchFileNames;
  const BuildInfo& build = build_info();
  const Json json{{"schema", fmt::format("{}{}", kBenchSchema, kBenchVersion)},
                  {"machine", machine},
                  {"software", software},
                  {"circumstances", circumstances},
                  {"build",
                   {{"version", LOCKSTEP_VERSION},
                    {"revision", build.revision},
                    {"dirty", build.is_dirty},
                    {"options", build.options}}}};
  const std::string origin = fmt::format("{},{}{},{},{:%FT%TZ}\n", escape_csv(configuration),
                                         build.revision, build.is_dirty ? "-dirty" : "",
                                         escape_csv(command), fmt::gmtime(std::time(nullptr)));
  replace_file(folder / environment, dump(json, 2) + '\n');
  replace_file(folder / manifest,
               fmt::format("artifact,configuration,build,command,time\n{0},{2}{1},{2}", rows,
                           environment, origin));
  replace_file(folder / rows, to_rows(measurements));
}

BenchRun BenchRun::read(const std::filesystem::path& folder) {
  constexpr std::size_t kMaxBenchBytes = 16 << 20;
  const auto parsed = [&folder](std::string_view name, const auto& parse) {
    const std::string text = read_text_file(folder / name, kMaxBenchBytes);
    try {
      return parse(text);
    } catch (const std::exception& error) {
      throw UsageError(fmt::format("{}: {}", (folder / name).string(), error.what()));
    }
  };
  const auto& [rows, environment, manifest] = kBenchFileNames;
  return {.machine =
              parsed(environment, [](const auto& text) { return machine_in(parse_shallow(text)); }),
          .measurements = parsed(rows, from_rows)};
}

}  // namespace lockstep
