#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <vector>
#include "base/formats/tensor_file.hpp"
#include "checks/promise.hpp"
#include "rig/workloads/request_plan.hpp"
#include "rig/workloads/workload.hpp"

namespace lockstep {

/// A real model's logits for an accept step, as docs/reference/formats.md describes the file.
class LogitsFile {
 public:
  /// Throws UsageError, naming the file.
  explicit LogitsFile(const std::filesystem::path& path);

  [[nodiscard]] std::size_t rows() const { return logits_.spec->count() / columns(); }
  [[nodiscard]] int vocab_size() const { return vocab_size_; }
  [[nodiscard]] bool is_bf16() const { return logits_.spec->type == DType::bf16; }
  [[nodiscard]] std::vector<float> logits(std::size_t row) const;
  /// Empty if it has none.
  [[nodiscard]] std::vector<float> draft_logits(std::size_t row) const;
  [[nodiscard]] std::span<const std::byte> bytes() const { return file_.bytes(); }

 private:
  [[nodiscard]] std::size_t columns() const { return logits_.spec->shape.back(); }

  TensorFile file_;
  TensorView logits_;
  std::optional<TensorView> draft_logits_;
  int vocab_size_ = 0;
};

/// The positions that requests are made of. Each tensor is [rows, vocab_size].
struct RowPool {
  std::vector<float> logits;
  std::vector<float> draft_logits;
  std::vector<float> draft_probs;
};

/// What an accept step is given in the rounds of a case. As a Source it has no logits, since those
/// of a round depend on what the rounds before it emitted.
class Requests final : public Source {
 public:
  /// Without a file, the logits are made up.
  Requests(const Workload& workload, int vocab_size, std::uint64_t seed, AcceptPromise promise,
           std::shared_ptr<const LogitsFile> file = {});

  [[nodiscard]] RoundInputs round(std::int64_t round, Shape shape) const override;
  [[nodiscard]] std::optional<LogitRecipe> recipe() const override { return std::nullopt; }

  [[nodiscard]] const RequestPlan& plan() const { return plan_; }
  [[nodiscard]] const AcceptPromise& promise() const { return promise_; }
  /// By kind. Each value is one that float32 has.
  [[nodiscard]] std::span<const SamplingSettings> settings() const { return settings_; }
  [[nodiscard]] bool is_sampled() const { return workload_.sampling != Sampling::greedy; }
  [[nodiscard]] bool has_one_prompt() const { return workload_.has_one_prompt; }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] int rows() const { return plan_.kinds * plan_.rows_of_kind; }
  /// It is made when it is needed, and lasts while it is held. Only one thread may ask.
  [[nodiscard]] std::shared_ptr<const RowPool> pool() const;

 private:
  struct RowCharacter {
    double steepness;    ///< The exponent of Zipf's law.
    double draft_error;  ///< The deviation of the drafter's logits from the target's.
  };

  [[nodiscard]] RowCharacter character_of(int row) const;
  [[nodiscard]] std::vector<float> made_up_logits(int row) const;
  [[nodiscard]] std::vector<float> made_up_draft(int row, std::vector<float> logits) const;
  void add_row(int row, RowPool& pool) const;

  Workload workload_;
  int vocab_size_;
  AcceptPromise promise_;
  std::shared_ptr<const LogitsFile> file_;
  std::vector<SamplingSettings> settings_;
  RequestPlan plan_;
  bool is_rounded_;  ///< The values are those of bf16, whatever the type.
  DType dtype_;
  mutable std::weak_ptr<const RowPool> pool_;
};

}  // namespace lockstep
