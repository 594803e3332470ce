#include "rig/bundle/bundle.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/file.hpp"
#include "base/machine.hpp"
#include "base/versions.hpp"
#include "checks/json.hpp"
#include "rig/bundle/cuts.hpp"
#include "rig/bundle/inputs_writer.hpp"
#include "rig/bundle/round_state.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kBundleSchema = "lockstep.bundle/";
constexpr int kBundleVersion = 1;

/// None of them names a file.
constexpr std::array<std::string_view, 22> kBundledOptions{
    "--backend",     "--link",           "--mode",   "--mps",         "--no-clusters",
    "--workload",    "--batch",          "--depth",  "--vocab",       "--split",
    "--markov-rank", "--markov-sums",    "--rounds", "--seed",        "--drain-every",
    "--inject",      "--start-epoch",    "--jitter", "--jitter-seed", "--no-jitter",
    "--timeout",     "--prepare-timeout"};

const CaseResult* failed_case(const Result& result) {
  const auto found =
      std::ranges::find(result.cases, result.findings.front().case_name, &CaseResult::name);
  return found == result.cases.end() ? nullptr : &*found;
}

/// The rounds up to the end of the window in which the case failed.
std::int64_t rounds_needed(const RunOptions& options, const Result& result,
                           const CaseResult& failed) {
  if (!options.baseline.empty()) return failed.rounds;
  const std::int64_t checked =
      failed.variants.empty() ? 0 : failed.rounds_checked / std::ssize(failed.variants);
  const std::int64_t found = result.findings.front().round.value_or(-1);
  const std::int64_t planted = options.fault ? options.fault->round : 0;
  const std::int64_t needed =
      checked > std::max(found, planted) ? checked : std::max(found, planted) + options.drain_every;
  return std::max(std::min(needed, failed.rounds), planted + 1);
}

void narrow_to_case(const RunOptions& given, const Result& result, const CaseResult& failed,
                    Settings& options) {
  options["--split"] = fmt::to_string(fmt::join(failed.splits, ","));
  if (!given.input.empty()) return;
  options["--workload"] = failed.workload;
  options["--vocab"] = fmt::to_string(failed.vocab_size);
  options["--markov-rank"] = fmt::to_string(failed.markov_rank);
  options["--rounds"] = fmt::to_string(rounds_needed(given, result, failed));
  if (result.drafter->bias == BiasSupport::any_order) options.emplace("--markov-sums", "any-order");
  if (failed.name == failed.workload) return;  // Its shapes are one case.
  options["--batch"] = fmt::to_string(failed.shapes.front().batch);
  options["--depth"] = fmt::to_string(failed.shapes.front().depth);
}

Json write_environment(const Result& result) {
  return {{"lockstep", LOCKSTEP_VERSION},
          {"cuda", built_cuda_version()},
          {"system", system_name()},
          {"gpus", list_of(result.gpus, [](const Gpu& gpu) { return gpu.name; })},
          {"mps", result.mps},
          {"clusters", result.clusters}};
}

/// For a reader: a replay computes them from the seed. Those within exchanges are the first bad
/// row's.
Json write_delays(const RunOptions& options, const Finding& first, int depth) {
  Json delays = Json::array();
  const std::int64_t last = first.round.value_or(-1);
  for (std::int64_t round = std::max<std::int64_t>(last - RoundState::kReach, 0); round <= last;
       ++round) {
    for (std::size_t index = 0; index < 2 * kJitterPointNames.size(); ++index) {
      const auto point = static_cast<JitterPoint>(index / 2);
      const int rank = static_cast<int>(index % 2);
      const bool in_exchange = point >= JitterPoint::before_post;
      const int row = in_exchange ? first.row.value_or(0) : 0;
      for (int position = 0; position < (in_exchange ? depth : 1); ++position) {
        const std::uint64_t time = options.jitter_of(rank).delay(point, round, row, position);
        if (time == 0) continue;
        Json& delay = delays.emplace_back(Json{{"round", round},
                                               {"rank", rank},
                                               {"point", kJitterPointNames.at(index / 2)},
                                               {"ns", time}});
        if (in_exchange) delay.update({{"row", row}, {"position", position}});
      }
    }
  }
  return delays;
}

Bundle read_manifest(const Json& json) {
  if (!is_known_schema(json.value("schema", ""), kBundleSchema, kBundleVersion))
    throw UsageError("this is no bundle");

  Bundle bundle{.findings = items_of(json.at("findings"), read_finding),
                .has_inputs = json.at("has_inputs"),
                .has_baseline = json.at("has_baseline")};
  if (bundle.findings.empty()) throw UsageError("it has no finding");
  if (!json.at("drafter").is_null()) bundle.drafter = Claims::from_json(dump(json["drafter"]));
  for (const auto& option : json.at("options").items()) {
    bundle.options.emplace(row_named(kBundledOptions, option.key(), "bundled option"),
                           option.value().get<std::string>());
  }
  return bundle;
}

}  // namespace

Bundle Bundle::of_check(const RunOptions& options, const Result& result) {
  Bundle bundle{.options = options.as_given,
                .drafter = result.drafter.value_or(
                    Claims{.source = options.drafter, .options = options.drafter_options}),
                .has_inputs = !options.input.empty(),
                .has_baseline = !options.baseline.empty()};
  std::erase_if(bundle.options, [](const auto& option) {
    return std::ranges::count(kBundledOptions, option.first) == 0;
  });
  if (!result.backend.empty()) bundle.options["--backend"] = result.backend;
  if (!result.links.empty())
    bundle.options["--link"] = fmt::to_string(fmt::join(result.links, ","));
  bundle.options["--seed"] = fmt::to_string(options.seed);
  bundle.options["--start-epoch"] = fmt::to_string(options.start_epoch);
  if (const CaseResult* failed = failed_case(result))
    narrow_to_case(options, result, *failed, bundle.options);
  for (const Finding& finding : result.findings) {
    if (finding.case_name == result.findings.front().case_name) bundle.findings.push_back(finding);
  }
  return bundle;
}

void Bundle::write(const fs::path& folder, const Result& result, const RunOptions& given) const {
  Json json{{"schema", fmt::format("{}{}", kBundleSchema, kBundleVersion)},
            {"findings", list_of(findings, write_finding)},
            {"options", options},
            {"has_inputs", has_inputs},
            {"has_baseline", has_baseline},
            {"drafter", drafter ? Json::parse(drafter->to_json()) : Json()},
            {"environment", write_environment(result)}};
  if (const Jitter jitter = given.jitter_of(0); jitter.is_on) {
    const CaseResult* failed = failed_case(result);
    const int depth =
        failed == nullptr ? 0 : std::ranges::max(failed->shapes, {}, &Shape::depth).depth;
    json["jitter"] = {{"seed", jitter.seed},
                      {"delays", write_delays(given, findings.front(), depth)}};
  }
  replace_file(folder / kManifestName, dump(json, 1) + '\n');
}

Bundle Bundle::read(fs::path& path) {
  constexpr std::size_t kMaxManifestBytes = 4 << 20;
  std::error_code ignored;
  if (path.filename() == kManifestName) path = fs::absolute(path, ignored).parent_path();
  if (fs::exists(path / kBundleFolderName / kManifestName, ignored)) path /= kBundleFolderName;
  const fs::path manifest = path / kManifestName;
  const std::string text = read_text_file(manifest, kMaxManifestBytes);
  try {
    return read_manifest(parse_shallow(text));
  } catch (const std::exception& error) {
    throw UsageError(fmt::format("{}: {}", manifest.string(), error.what()));
  }
}

void write_check_bundle(const fs::path& folder, const RunOptions& options, const Result& result) {
  const Bundle bundle = Bundle::of_check(options, result);
  const CaseResult* failed = failed_case(result);
  fs::create_directories(folder);
  if (bundle.has_baseline) {
    Baseline recorded = Baseline::read(options.baseline);
    if (failed != nullptr && recorded.find(failed->name) != nullptr)
      recorded.cases = {*recorded.find(failed->name)};
    replace_file(folder / kBaselineFileName, recorded.to_text());
  }
  if (bundle.has_inputs && bundle.has_baseline) {
    // A baseline knows it by its bytes.
    replace_file(folder / Bundle::kInputsName, MappedFile(options.input).text());
  } else if (bundle.has_inputs) {
    const Case whole = make_matrix({.seed = options.seed, .input = options.input}).cases.front();
    write_inputs(
        folder / Bundle::kInputsName,
        cut_rounds(whole, 0,
                   failed == nullptr ? whole.rounds : rounds_needed(options, result, *failed)));
  }
  bundle.write(folder, result, options);
}

}  // namespace lockstep
