#include "rig/report/result_json.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/table.hpp"

namespace lockstep {
namespace {

using Json = nlohmann::ordered_json;

/// Paths and tensor names are the user's, and need not be UTF-8.
std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

/// A number where JSON has one that reads the same; NaN and the like stay text.
Json number_or_text(const std::string& text) {
  Json number = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  return number.is_number() && number.dump() == text ? number : Json(text);
}

template <class T>
Json list_of(const std::vector<T>& items, const auto& convert) {
  Json list = Json::array();
  for (const T& item : items) list.push_back(convert(item));
  return list;
}

template <class Convert>
auto items_of(const Json& list, const Convert& convert) {
  std::vector<std::invoke_result_t<Convert, Json>> items;
  for (const Json& item : list) items.push_back(convert(item));
  return items;
}

Check read_check(const Json& name) {
  return row_named(kChecks, name.get<std::string>(), "check").check;
}

Verdict read_verdict(const Json& name) {
  return value_named<Verdict>(kVerdictNames, name.get<std::string>(), "verdict");
}

Json write_finding(const Finding& finding) {
  Json json{{"check", name_of(finding.check)}, {"message", finding.message}};
  if (!finding.case_name.empty()) json["case"] = finding.case_name;
  if (!finding.variant.empty()) json["variant"] = finding.variant;
  if (finding.rank) json["rank"] = *finding.rank;
  if (finding.round) json["round"] = *finding.round;
  if (finding.row) json["row"] = *finding.row;
  if (finding.position) json["position"] = *finding.position;
  if (!finding.tensor.empty()) json["tensor"] = finding.tensor;
  if (!finding.expected.empty()) json["expected"] = number_or_text(finding.expected);
  if (!finding.actual.empty()) json["actual"] = number_or_text(finding.actual);
  return json;
}

Finding read_finding(const Json& json) {
  const auto text = [&json](const char* key) {
    const Json value = json.value(key, Json(""));
    return value.is_string() ? value.get<std::string>() : value.dump();
  };
  const auto number = [&json]<class T>(const char* key, std::optional<T>& value) {
    if (json.contains(key)) value = json[key].get<T>();
  };
  Finding finding{.check = read_check(json.at("check")),
                  .message = text("message"),
                  .case_name = text("case"),
                  .variant = text("variant"),
                  .tensor = text("tensor"),
                  .expected = text("expected"),
                  .actual = text("actual")};
  number("rank", finding.rank);
  number("round", finding.round);
  number("row", finding.row);
  number("position", finding.position);
  return finding;
}

Json write_case(const CaseResult& one) {
  const auto write_shape = [](Shape shape) {
    return Json{{"batch", shape.batch}, {"depth", shape.depth}};
  };
  return {{"name", one.name},
          {"verdict", one.verdict ? name_of(*one.verdict) : kNotRun},
          {"workload", one.workload},
          {"vocab_size", one.vocab_size},
          {"markov_rank", one.markov_rank},
          {"shapes", list_of(one.shapes, write_shape)},
          {"splits", one.splits},
          {"variants", one.variants},
          {"rounds", one.rounds},
          {"rounds_checked", one.rounds_checked},
          {"seconds", one.seconds}};
}

CaseResult read_case(const Json& json) {
  const auto read_shape = [](const Json& shape) {
    return Shape{shape.at("batch"), shape.at("depth")};
  };
  CaseResult one{.name = json.at("name"),
                 .workload = json.at("workload"),
                 .vocab_size = json.at("vocab_size"),
                 .markov_rank = json.at("markov_rank"),
                 .shapes = items_of(json.at("shapes"), read_shape),
                 .splits = json.at("splits"),
                 .variants = json.at("variants"),
                 .rounds = json.at("rounds"),
                 .rounds_checked = json.at("rounds_checked"),
                 .seconds = json.at("seconds")};
  if (json.at("verdict").get<std::string>() != kNotRun) one.verdict = read_verdict(json["verdict"]);
  return one;
}

}  // namespace

std::string to_json(const Result& result) {
  const auto write_gpu = [](const Gpu& gpu) {
    return Json{{"uuid", gpu.uuid}, {"name", gpu.name}};
  };
  const auto write_skipped = [](const SkippedCheck& skipped) {
    return Json{{"check", name_of(skipped.check)}, {"reason", skipped.reason}};
  };
  Json json{
      {"schema", fmt::format("{}{}", kResultSchemaName, kResultSchemaVersion)},
      {"verdict", name_of(result.verdict)},
      {"exit_code", static_cast<int>(result.exit_code)},
      {"backend", result.backend.empty() ? Json() : Json(result.backend)},
      {"links", result.links},
      {"modes", result.modes},
      {"gpus", list_of(result.gpus, write_gpu)},
      {"mps", result.mps},
      {"clusters", result.clusters},
      {"seed", result.seed},
      {"rounds_checked", result.rounds_checked()},
      {"findings", list_of(result.findings, write_finding)},
      {"checks_run", list_of(result.checks_run, [](Check check) { return name_of(check); })},
      {"checks_skipped", list_of(result.checks_skipped, write_skipped)},
      {"not_checked", result.not_checked},
      {"notes", result.notes},
      {"cases", list_of(result.cases, write_case)},
  };
  if (!result.why_host.empty()) json["why_host"] = result.why_host;
  if (!result.error.empty()) json["error"] = result.error;
  return dump(json, 2) + '\n';
}

Result result_from_json(std::string_view text) {
  const Json json = Json::parse(text);
  const auto read_gpu = [](const Json& gpu) { return Gpu{gpu.at("uuid"), gpu.at("name")}; };
  const auto read_skipped = [](const Json& skipped) {
    return SkippedCheck{read_check(skipped.at("check")), skipped.at("reason")};
  };
  return {.verdict = read_verdict(json.at("verdict")),
          .exit_code = static_cast<ExitCode>(json.at("exit_code").get<int>()),
          .error = json.value("error", ""),
          .backend = json.at("backend").is_null() ? "" : json["backend"].get<std::string>(),
          .why_host = json.value("why_host", ""),
          .gpus = items_of(json.at("gpus"), read_gpu),
          .mps = json.at("mps"),
          .clusters = json.at("clusters"),
          .links = json.at("links"),
          .modes = json.at("modes"),
          .seed = json.at("seed"),
          .cases = items_of(json.at("cases"), read_case),
          .checks_run = items_of(json.at("checks_run"), read_check),
          .checks_skipped = items_of(json.at("checks_skipped"), read_skipped),
          .not_checked = json.at("not_checked"),
          .notes = json.at("notes"),
          .findings = items_of(json.at("findings"), read_finding)};
}

std::string to_json(const Findings& findings) { return dump(list_of(findings, write_finding), -1); }

Findings findings_from_json(std::string_view text) {
  return items_of(Json::parse(text), read_finding);
}

bool is_result_json(std::string_view text) {
  const auto json = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  const auto schema = json.find("schema");
  return schema != json.end() && schema->is_string() &&
         schema->get<std::string>().starts_with(kResultSchemaName);
}

}  // namespace lockstep
