#pragma once

#include <string>
#include <string_view>

namespace lockstep {

enum class Health { ok, warning, missing, failed, untried };

/// What `doctor` has to say of one thing.
struct Diagnosis {
  std::string_view topic;
  Health health = Health::ok;
  std::string text;
  std::string mend;  ///< Empty if there is nothing to do, or if another topic's mend does it.

  [[nodiscard]] bool is_usable() const { return health <= Health::warning; }
  /// Whole lines. The text may be another program's, so it is cut short and made harmless.
  [[nodiscard]] std::string to_text() const;
};

}  // namespace lockstep
