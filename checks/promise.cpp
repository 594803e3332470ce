#include "checks/promise.hpp"

#include <fmt/format.h>

#include "base/error.hpp"

namespace lockstep {

void Promise::require_sound() const {
  if (support < 1 || support > kMaxSupport) {
    throw UsageError(fmt::format("the support must be 1 to {}, not {}", kMaxSupport, support));
  }
  if (!(tolerance > 0 && tolerance < 1)) {
    throw UsageError(fmt::format("the tolerance must be between 0 and 1, not {}", tolerance));
  }
  if (level == PromiseLevel::exact && id_order == IdOrder::any) {
    throw UsageError("the draw depends on the order of the ids, so 'exact' needs one");
  }
}

std::string Promise::describe() const {
  std::string text(name_of(level));
  if (level != PromiseLevel::agree) {
    text += fmt::format(", support {} ({}), greedy q {}", support, name_of(id_order),
                        name_of(greedy_q));
  }
  if (level == PromiseLevel::sampled || level == PromiseLevel::close) {
    text += fmt::format(", tolerance {}", tolerance);
  }
  return text + (deterministic ? ", deterministic" : "");
}

double rounding_of(DType type) {
  return type == DType::bf16 ? 0x1p-8 : type == DType::f16 ? 0x1p-11 : 0x1p-24;
}

}  // namespace lockstep
