#include "checks/live/context_spec.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "checks/json.hpp"
#include "checks/live/kept_inputs.hpp"

namespace lockstep {
namespace {

constexpr std::size_t kMaxContextName = 100;
constexpr std::size_t kMaxSlots = std::size_t{1} << 24;

Json write_watch(const Watch& watch) {
  return {{"name", watch.spec.name},   {"dtype", name_of(watch.spec.type)},
          {"shape", watch.spec.shape}, {"role", name_of(watch.role)},
          {"step", watch.step},        {"by_row", watch.by_row},
          {"sharded", watch.sharded}};
}

Watch read_watch(const Json& json) {
  const auto type = dtype_named(json.at("dtype").get<std::string>());
  if (!type) throw UsageError("a tensor's dtype is not known");
  Watch watch{.spec = {json.at("name"), *type, json.at("shape")},
              .role = value_at<Role>(json, "role", kRoleNames),
              .step = json.at("step"),
              .by_row = json.at("by_row"),
              .sharded = json.at("sharded")};
  watch.require_sound();
  return watch;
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
  require_rank(rank);
  if (std::min(slots, input_slots) < 1 || std::max(slots, input_slots) > kMaxSlots) {
    throw UsageError(fmt::format("slots and input_slots must be 1 to {}", kMaxSlots));
  }
  if (vocab_size < 0) throw UsageError("vocab_size can't be negative");
  fit_to_promise(watches, promise);
  if (promise.level != PromiseLevel::agree) fit_to_oracle(*this);
}

std::string ContextSpec::terms() const {
  std::string text = fmt::format("promise {}, vocab_size {}", promise.describe(), vocab_size);
  for (const Part part : {Part::results, Part::inputs, Part::constants}) {
    const Layout layout(watches, part);
    if (!layout.entries().empty()) text += "; " + layout.describe();
  }
  if (Layout(watches, Part::constants).entries().empty()) return text;
  return fmt::format("{}; the constants' fingerprint is {:016x}", text, constants_fingerprint);
}

std::string ContextSpec::to_json() const {
  return dump({{"name", name},
               {"rank", rank},
               {"tensors", list_of(watches, write_watch)},
               {"promise", write_promise(promise)},
               {"vocab_size", vocab_size},
               {"slots", slots},
               {"input_slots", input_slots},
               {"gpu_uuid", whereabouts.gpu.uuid},
               {"gpu_name", whereabouts.gpu.name},
               {"mps", whereabouts.under_mps},
               {"constants_fingerprint", constants_fingerprint}});
}

ContextSpec ContextSpec::from_json(std::string_view text) {
  try {
    const Json json = parse_shallow(text);
    ContextSpec spec{.name = json.at("name"),
                     .rank = json.at("rank"),
                     .watches = items_of(json.at("tensors"), read_watch),
                     .promise = read_promise(json.at("promise")),
                     .vocab_size = json.at("vocab_size"),
                     .slots = json.at("slots"),
                     .input_slots = json.at("input_slots"),
                     .whereabouts = {{json.at("gpu_uuid"), json.at("gpu_name")}, json.at("mps")},
                     .constants_fingerprint = json.at("constants_fingerprint")};
    spec.make_sound();
    return spec;
  } catch (const Json::exception& error) {
    throw UsageError(fmt::format("the context's description is damaged ({})", error.what()));
  }
}

}  // namespace lockstep
