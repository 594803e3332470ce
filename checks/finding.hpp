#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.hpp"
#include "checks/check.hpp"
#include "checks/draft.hpp"

namespace lockstep {

/// What stood at a finding's row and position.
struct DisputedPicks {
  std::array<Pick, 2> ranks;
  std::optional<Pick> oracle;  ///< Empty where the scores are invalid.
};

/// A check that failed. A string that does not apply is empty.
struct Finding {
  Check check = Check::error;
  std::string message;
  std::string case_name;
  std::string variant;      ///< The link, mode and split under which the case ran.
  std::optional<int> rank;  ///< The one at fault, if that is known.
  std::optional<std::int64_t> round;
  std::optional<int> row;
  std::optional<int> position;
  std::string tensor;
  std::string expected;
  std::string actual;
  std::optional<DisputedPicks> outputs;  ///< For the first of a round that has a position.
  std::optional<int> pair;  ///< In a job of several. Its rank R is the MPI rank 2 * pair + R.
};

using Findings = std::vector<Finding>;

/// A finding about one element of a tensor whose leading axes are row and position.
Finding finding_at(Check check, const TensorSpec& tensor, std::size_t index);

/// Orders the findings of one case. What is known of a whole row comes after its positions.
bool is_earlier(const Finding& left, const Finding& right);

/// Adds findings of one case, and keeps only each check's earliest, in order. One fault fails
/// every later round too, and only the first of those tells where it began.
void keep_earliest(Findings& kept, const Findings& more);

/// For a person: those of the first case among them, and any hang, under headings that say where.
std::string describe_findings(const Findings& findings);

std::string to_json(const Findings& findings);
Findings findings_from_json(std::string_view text);

}  // namespace lockstep
