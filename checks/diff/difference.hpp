#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "checks/finding.hpp"

namespace lockstep {

/// How two tensors of one type and shape differ, from their elements in order, piece by piece.
class Difference {
 public:
  explicit Difference(TensorSpec spec) : spec_(std::move(spec)) {}

  void add(std::span<const std::byte> left, std::span<const std::byte> right);

  /// An `equal` finding: the first index, both values, the count, and the distance.
  [[nodiscard]] std::optional<Finding> finding() const;

 private:
  void add_element(const TensorView& left, const TensorView& right, std::size_t index);
  [[nodiscard]] std::string describe_distance() const;

  TensorSpec spec_;
  std::size_t elements_seen_ = 0;
  std::optional<Finding> first_;
  std::size_t count_ = 0;
  std::size_t nan_payloads_ = 0;  ///< Both are NaN.
  std::size_t zero_signs_ = 0;    ///< Both are zero.
  std::size_t lone_nans_ = 0;
  std::optional<std::uint64_t> first_distance_;
  std::uint64_t most_distance_ = 0;
};

}  // namespace lockstep
