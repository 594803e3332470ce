#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include <optional>
#include <string>
#include "base/error.hpp"
#include "base/tensor.hpp"
#include "checks/promise.hpp"
#include "lockstep/drafter.h"

namespace lockstep {

/// What must hold for a tensor after every round.
enum class Role {
  zero,      ///< Every element is zero.
  match,     ///< It has the same bits on every rank.
  advance,   ///< It matches, and every element is higher than after the round before.
  note,      ///< Nothing. It is recorded to explain other findings.
  scratch,   ///< Nothing. It is not recorded.
  input,     ///< Nothing. Its last values are kept, to explain findings and for the oracle.
  constant,  ///< Nothing. It is read once, for the oracle.
};

inline constexpr std::array<std::string_view, 7> kRoleNames{"zero",    "match", "advance", "note",
                                                            "scratch", "input", "constant"};

constexpr std::string_view name_of(Role role) {
  return kRoleNames.at(static_cast<std::size_t>(role));
}

/// A tensor in device memory that a Probe looks after.
struct Watch {
  TensorSpec spec;
  Role role = Role::match;
  void* data = nullptr;
  /// No round may count on its old content, so it is poisoned between rounds.
  bool rewritten = false;
  /// For Role::advance: the exact rise in a round, or 0 for any.
  std::uint64_t step = 0;
  /// The first axis is rows, and those that are not live are recorded as zeros.
  bool by_row = false;
  /// For Role::input: each rank has its own part, so the ranks' need not be alike.
  bool sharded = false;
  /// Among contexts that follow each other, tensors of one name are one if this is the same.
  int storage = 0;
  /// If only digests are kept, this is what lies at `data`, and `spec` describes the digests.
  std::optional<TensorSpec> digested;

  [[nodiscard]] const TensorSpec& source() const { return digested ? *digested : spec; }

  /// Throws UsageError if a user's fields contradict each other.
  void require_sound() const;
};

/// Whether the oracle reads a tensor of this name.
bool is_contract_output(std::string_view name);

/// Throws UsageError unless a user's tensors can be checked: their names differ, one has a role
/// that can fail, and the promise finds the outputs that it is about. Below `exact`, padding rows
/// may hold anything, so those outputs become `by_row`.
void fit_to_promise(std::vector<Watch>& watches, const Promise& promise);

// What drafters and engines declare through the C ABI. Whatever is out of range is a UsageError.

template <class T>
T& non_null(T* pointer, std::string_view what) {
  if (pointer == nullptr) throw UsageError(std::string(what) + " is NULL");
  return *pointer;
}

/// Runs the body of a C function. What it throws becomes the message.
lockstep_error guarded(const auto& action) noexcept {
  thread_local std::string message;
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

TensorSpec spec_from_c(const char* name, lockstep_dtype dtype, int axes, const std::int64_t* shape);
/// Whether it has that type and shape.
bool has_spec(const lockstep_tensor& tensor, const TensorSpec& spec);
Watch watch_from_c(const lockstep_tensor& tensor);
/// It reads no field that is newer than the `abi_version`.
Promise promise_from_c(const lockstep_promise& promise, std::uint32_t abi_version);
/// Empty for a drafter.
std::optional<AcceptPromise> accept_promise_from_c(const lockstep_verifier& verifier);

}  // namespace lockstep
