#include "checks/live/context_spec.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "checks/json.hpp"

namespace lockstep {
namespace {

constexpr std::size_t kMaxContextName = 100;
constexpr std::size_t kMaxSlots = std::size_t{1} << 24;

Json write_spec(const TensorSpec& spec) {
  return {{"name", spec.name}, {"dtype", name_of(spec.type)}, {"shape", spec.shape}};
}

TensorSpec read_spec(const Json& json) {
  const auto type = dtype_named(json.at("dtype").get<std::string>());
  if (!type) throw UsageError("a tensor's dtype is not known");
  return {json.at("name"), *type, json.at("shape")};
}

Json write_watch(const Watch& watch) {
  Json json = write_spec(watch.spec);
  json.update({{"role", name_of(watch.role)},
               {"step", watch.step},
               {"by_row", watch.by_row},
               {"sharded", watch.sharded}});
  if (watch.digested) json["digested"] = write_spec(*watch.digested);
  return json;
}

Watch read_watch(const Json& json) {
  Watch watch{.spec = read_spec(json),
              .role = value_at<Role>(json, "role", kRoleNames),
              .step = json.at("step"),
              .by_row = json.at("by_row"),
              .sharded = json.at("sharded")};
  if (json.contains("digested")) watch.digested = read_spec(json["digested"]);
  watch.require_sound();
  return watch;
}

Extents followed_by(Extents shape, std::int64_t extent) {
  shape.push_back(extent);
  return shape;
}

/// Looks up a context's tensors, and refuses those of the wrong kind.
class InputRules {
 public:
  explicit InputRules(ContextSpec& spec) : spec_(&spec) {}

  [[nodiscard]] Watch* find(std::string_view name) const {
    for (Watch& watch : spec_->watches) {
      if (watch.source().name == name) return &watch;
    }
    return nullptr;
  }

  /// The last extent of a tensor, whatever it is.
  [[nodiscard]] std::int64_t last_extent(std::string_view name) const {
    const Watch* watch = find(name);
    return watch == nullptr || watch->spec.shape.empty() ? 1 : watch->spec.shape.back();
  }

  void require(std::string_view name, Role role, bool floats, const Extents& shape) const {
    Watch* watch = find(name);
    if (watch == nullptr || watch->role != role || is_float(watch->spec.type) != floats ||
        watch->spec.shape != shape || watch->digested || (watch->sharded && name != "logits")) {
      throw UsageError(fmt::format(
          "the promise '{}' needs '{}' with the role {}, as {} [{}], and {}",
          name_of(spec_->promise.level), name, name_of(role), floats ? "floats" : "integers",
          fmt::join(shape, ", "),
          watch == nullptr ? "there is none"
          : watch->digested
              ? "it is digested"
              : fmt::format("it is {}{} with the role {}", watch->sharded ? "sharded " : "",
                            watch->spec.describe(), name_of(watch->role))));
    }
    watch->by_row = role == Role::input && !shape.empty();
  }

 private:
  ContextSpec* spec_;
};

/// Throws UsageError unless the context has the inputs that its promise needs, by the contract's
/// names. Padding rows of those and of the outputs are then left out of the records.
void fit_to_oracle(ContextSpec& spec) {
  const InputRules rules(spec);
  const Extents cells = rules.find("tokens")->spec.shape;
  const Extents rows{cells[0]};
  const Watch* temperature = rules.find("temperature");
  const bool is_scalar = temperature != nullptr && temperature->spec.shape.empty();
  rules.require("logits", Role::input, true, followed_by(cells, rules.last_extent("logits")));
  rules.require("temperature", Role::input, true, is_scalar ? Extents{} : rows);

  const bool has_draws = rules.find("draws") != nullptr;
  if (has_draws) rules.require("draws", Role::input, true, cells);
  if (rules.find("keys") != nullptr || (spec.promise.level >= PromiseLevel::close && !has_draws)) {
    rules.require("keys", Role::input, false, followed_by(rows, 3));
  }
  const Watch* weights =
      rules.find("markov_in") != nullptr ? rules.find("markov_in") : rules.find("markov_out");
  if (weights != nullptr || rules.find("anchor") != nullptr) {
    rules.require("anchor", Role::input, false, rows);
  }
  if (weights != nullptr) {
    const Extents& given = weights->spec.shape;
    const Extents shape{given.empty() ? 1 : given.front(), given.empty() ? 1 : given.back()};
    rules.require("markov_in", Role::constant, true, shape);
    rules.require("markov_out", Role::constant, true, shape);
  }
  for (Watch& watch : spec.watches) watch.by_row |= is_contract_output(watch.spec.name);
}

}  // namespace

void ContextSpec::make_sound() {
  const auto is_allowed = [](unsigned char letter) {
    return letter < 128 &&
           (std::isalnum(letter) != 0 || letter == '_' || letter == '-' || letter == ':');
  };
  if (name.empty() || name.size() > kMaxContextName || !std::ranges::all_of(name, is_allowed)) {
    throw UsageError(
        fmt::format("a context's name must be up to {} letters, digits and '_-:', not '{}'",
                    kMaxContextName, name.substr(0, kMaxContextName)));
  }
  require_rank(rank, ranks);
  if (std::min(slots, input_slots) < 1 || std::max(slots, input_slots) > kMaxSlots) {
    throw UsageError(fmt::format("slots and input_slots must be 1 to {}", kMaxSlots));
  }
  if (vocab_size < 0) throw UsageError("vocab_size can't be negative");
  if (!promise.has_support())
    throw UsageError("a probe needs `ids` and `q`; check a draw from every id with --drafter");
  fit_to_promise(watches, promise);
  if (promise.level != PromiseLevel::agree) fit_to_oracle(*this);
}

std::string ContextSpec::terms() const {
  std::string text = fmt::format("promise {}, vocab_size {}", promise.describe(), vocab_size);
  for (const Part part : {Part::results, Part::inputs, Part::constants}) {
    const Layout layout(watches, part);
    if (!layout.entries().empty()) text += "; " + layout.describe();
  }
  for (const Watch& watch : watches) {
    if (watch.digested && !watch.sharded)
      text += fmt::format("; {} is {}", watch.digested->name, watch.digested->describe());
  }
  if (Layout(watches, Part::constants).entries().empty()) return text;
  return fmt::format("{}; the constants' fingerprint is {:016x}", text, constants_fingerprint);
}

std::string ContextSpec::to_json() const {
  return dump({{"name", name},
               {"rank", rank},
               {"ranks", ranks},
               {"tensors", list_of(watches, write_watch)},
               {"promise", write_promise(promise)},
               {"vocab_size", vocab_size},
               {"slots", slots},
               {"input_slots", input_slots},
               {"gpu_uuid", whereabouts.gpu.uuid},
               {"gpu_name", whereabouts.gpu.name},
               {"mps", whereabouts.under_mps},
               {"constants_fingerprint", constants_fingerprint},
               {"first_values", first_values}});
}

ContextSpec ContextSpec::from_json(std::string_view text) {
  try {
    const Json json = parse_shallow(text);
    ContextSpec spec{.name = json.at("name"),
                     .rank = json.at("rank"),
                     .ranks = json.value("ranks", kDefaultRanks),
                     .watches = items_of(json.at("tensors"), read_watch),
                     .promise = read_promise(json.at("promise")),
                     .vocab_size = json.at("vocab_size"),
                     .slots = json.at("slots"),
                     .input_slots = json.at("input_slots"),
                     .whereabouts = {{json.at("gpu_uuid"), json.at("gpu_name")}, json.at("mps")},
                     .constants_fingerprint = json.at("constants_fingerprint")};
    if (json.contains("first_values")) json.at("first_values").get_to(spec.first_values);
    spec.make_sound();
    return spec;
  } catch (const Json::exception& error) {
    throw UsageError(fmt::format("the context's description is damaged ({})", error.what()));
  }
}

}  // namespace lockstep
