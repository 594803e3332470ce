#include "checks/probe/watch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include <cstring>
#include "base/error.hpp"
#include "checks/probe/record.hpp"

namespace lockstep {
namespace {

const Watch* watch_named(const std::vector<Watch>& watches, std::string_view name) {
  const auto found =
      std::ranges::find_if(watches, [name](const Watch& one) { return one.spec.name == name; });
  return found == watches.end() ? nullptr : &*found;
}

void require_output(const std::vector<Watch>& watches, const Promise& promise,
                    std::string_view name, const Extents& shape) {
  const Role role = name == "error" ? Role::zero : Role::match;
  const bool floats = name == "q";
  const Watch* watch = watch_named(watches, name);
  if (watch != nullptr && watch->role == role && watch->spec.shape == shape &&
      (floats ? is_float(watch->spec.type) : !is_float(watch->spec.type))) {
    return;
  }
  throw UsageError(
      fmt::format("the promise '{}' needs a tensor '{}' of {} [{}] with the role {}, and {}",
                  name_of(promise.level), name, floats ? "floats" : "integers",
                  fmt::join(shape, ", "), name_of(role),
                  watch == nullptr ? "there is none"
                                   : fmt::format("it is {} with the role {}",
                                                 watch->spec.describe(), name_of(watch->role))));
}

void require_outputs(const std::vector<Watch>& watches, const Promise& promise) {
  const Watch* tokens = watch_named(watches, "tokens");
  if (tokens == nullptr || tokens->spec.shape.empty() || tokens->spec.shape.size() > 2) {
    throw UsageError(fmt::format("the promise '{}' needs a tensor 'tokens' of [batch, depth]",
                                 name_of(promise.level)));
  }
  const Extents& cells = tokens->spec.shape;
  Extents supports = cells;
  supports.push_back(promise.support);
  require_output(watches, promise, "tokens", cells);
  if (promise.has_support()) {
    require_output(watches, promise, "ids", supports);
    require_output(watches, promise, "q", supports);
  }
  if (watch_named(watches, "error") != nullptr) require_output(watches, promise, "error", cells);
  if (promise.level == PromiseLevel::exact && watch_named(watches, "q")->spec.type != DType::f32) {
    throw UsageError("the promise 'exact' needs 'q' in F32; promise 'close' for another type");
  }
}

/// The C enumeration has the order of ours, and counts from `first`.
template <class Enum, class Given>
Enum enum_from_c(const Given& given, int first, int last, std::string_view what) {
  int value = 0;  // C lets an enumeration hold what C++ does not.
  std::memcpy(&value, &given, sizeof(value));
  if (value >= first && value <= last) return static_cast<Enum>(value - first);
  throw UsageError(fmt::format("{} is {}, which lockstep/drafter.h does not define", what, value));
}

/// The digests keep the axes of rows and positions, unless those are small, and have one of pieces.
void keep_digests_only(Watch& watch) {
  if (watch.rewritten || (watch.role != Role::match && watch.role != Role::input)) {
    throw UsageError(fmt::format(
        "'{}' can't be digested: that is for inputs, and tensors to match that are not rewritten",
        watch.spec.name));
  }
  constexpr std::size_t kLeastSliceBytes = 1024;
  const TensorSpec& source = watch.digested.emplace(watch.spec);
  std::size_t slice = source.bytes();
  Extents shape;
  for (const std::int64_t extent : source.shape) {
    const bool is_needed = watch.by_row && shape.empty();
    if (shape.size() == 2 || (!is_needed && slice < kLeastSliceBytes * extent)) break;
    shape.push_back(extent);
    slice /= extent;
  }
  shape.push_back(static_cast<std::int64_t>(divide_up(slice, RingCopy::kPieceBytes)));
  watch.spec = {fmt::format("digest({})", source.name), DType::u64, shape};
}

}  // namespace

void Watch::require_sound() const {
  const auto refuse_if = [this](bool is_wrong, std::string_view reason) {
    if (is_wrong) throw UsageError(fmt::format("'{}' {}", spec.name, reason));
  };
  spec.require_modest();
  refuse_if(role == Role::advance && !is_integer(spec.type),
            "has the role advance, which is for integers");
  refuse_if(role != Role::advance && step != 0, "has a step, but not the role advance");
  refuse_if(role != Role::input && sharded, "is sharded, but is no input");
  refuse_if(by_row && spec.shape.empty(), "is a scalar, and so has no rows");
  refuse_if(rewritten && (role == Role::advance || role >= Role::input),
            "can't be rewritten in its role");
}

bool is_contract_output(std::string_view name) {
  return name == "tokens" || name == "ids" || name == "q" || name == "error";
}

void fit_to_promise(std::vector<Watch>& watches, const Promise& promise) {
  std::set<std::string> names;
  for (const Watch& watch : watches) {
    for (const std::string& name : std::set{watch.spec.name, watch.source().name}) {
      if (!names.insert(name).second)
        throw UsageError(fmt::format("two tensors are named '{}'", name));
    }
  }
  if (std::ranges::none_of(watches, [](const Watch& one) { return one.role <= Role::advance; })) {
    throw UsageError(
        "no tensor has the role zero, match or advance, so nothing could fail; watch one, as "
        "with round.watch(name, tensor) in prepare, or promise more than 'agree'");
  }
  if (promise.level == PromiseLevel::agree) return;
  require_outputs(watches, promise);
  for (Watch& watch : watches) {
    if (promise.level != PromiseLevel::exact && is_contract_output(watch.spec.name))
      watch.by_row = true;
  }
}

TensorSpec spec_from_c(const char* name, lockstep_dtype dtype, int axes,
                       const std::int64_t* shape) {
  if (name == nullptr || *name == '\0') throw UsageError("a tensor has no name");
  const auto type = enum_from_c<DType>(dtype, LOCKSTEP_BOOL, LOCKSTEP_F64,
                                       fmt::format("the dtype of '{}'", name));
  if (axes < 0 || axes > LOCKSTEP_MAX_AXES) {
    throw UsageError(
        fmt::format("'{}' has {} axes; the limit is {}", name, axes, LOCKSTEP_MAX_AXES));
  }
  TensorSpec spec{name, type, Extents(shape, shape + axes)};
  spec.require_modest();
  return spec;
}

bool has_spec(const lockstep_tensor& tensor, const TensorSpec& spec) {
  return enum_from_c<DType>(tensor.dtype, LOCKSTEP_BOOL, LOCKSTEP_F64, "a dtype") == spec.type &&
         tensor.axes == std::ssize(spec.shape) &&
         std::equal(spec.shape.begin(), spec.shape.end(), tensor.shape);
}

Watch watch_from_c(const lockstep_tensor& tensor) {
  Watch watch{.spec = spec_from_c(tensor.name, tensor.dtype, tensor.axes, tensor.shape),
              .role = enum_from_c<Role>(tensor.role, LOCKSTEP_ZERO, LOCKSTEP_CONSTANT,
                                        fmt::format("the role of '{}'", tensor.name)),
              .data = tensor.data,
              .rewritten = (tensor.flags & LOCKSTEP_REWRITTEN) != 0,
              .step = tensor.step,
              .by_row = (tensor.flags & LOCKSTEP_BY_ROW) != 0,
              .sharded = (tensor.flags & LOCKSTEP_SHARDED) != 0};
  if (tensor.flags >= 2 * LOCKSTEP_DIGESTED) {
    throw UsageError(fmt::format("'{}' has a flag that this Lockstep does not know", tensor.name));
  }
  watch.require_sound();
  if ((tensor.flags & LOCKSTEP_DIGESTED) != 0) keep_digests_only(watch);
  return watch;
}

Promise promise_from_c(const lockstep_promise& promise, std::uint32_t abi_version) {
  const Promise usual;
  Promise converted{
      .level = enum_from_c<PromiseLevel>(promise.level, 0, LOCKSTEP_EXACT, "the promise's level"),
      .support = promise.support == 0 ? usual.support : promise.support,
      .id_order = enum_from_c<IdOrder>(promise.id_order, 0, LOCKSTEP_ANY_ORDER, "the id order"),
      .greedy_q = enum_from_c<GreedyQ>(promise.greedy_q, 0, LOCKSTEP_Q_ANYTHING, "the greedy q"),
      .tolerance = promise.tolerance == 0 ? usual.tolerance : promise.tolerance,
      .deterministic = promise.deterministic != 0 || promise.level == LOCKSTEP_EXACT};
  if (abi_version >= 2) {
    converted.before_bias = promise.before_bias != 0;
    converted.filters = {.top_k = promise.top_k,
                         .top_p = promise.top_p == 0 ? 1 : promise.top_p,
                         .min_p = promise.min_p};
    if (promise.filters != nullptr) converted.filter_rules.order = parse_filters(promise.filters);
  }
  converted.require_sound();
  return converted;
}

std::optional<AcceptPromise> accept_promise_from_c(const lockstep_verifier& verifier) {
  if (enum_from_c<int>(verifier.draft, 0, LOCKSTEP_DRAFT_OWN, "the draft") == 0)
    return std::nullopt;
  AcceptPromise promise{
      .draft = enum_from_c<DraftKind>(verifier.draft, 1, LOCKSTEP_DRAFT_OWN, "the draft"),
      .sharded = verifier.sharded != 0};
  if (verifier.filters != nullptr) promise.filter_rules.order = parse_filters(verifier.filters);
  promise.filter_rules.ties =
      enum_from_c<TieRule>(verifier.ties, 0, LOCKSTEP_TIES_LOWEST_IDS, "the rule for ties");
  const int dtype = enum_from_c<int>(verifier.dtype, 0, LOCKSTEP_F64, "the dtype");
  if (dtype == 0) return promise;
  if (dtype != LOCKSTEP_BF16 && dtype != LOCKSTEP_F32)
    throw UsageError("the logits' dtype must be bfloat16 or float32");
  promise.dtype = dtype == LOCKSTEP_BF16 ? DType::bf16 : DType::f32;
  return promise;
}

}  // namespace lockstep
