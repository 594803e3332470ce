#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string_view>

#include "base/device.hpp"
#include "kernels/row.hpp"

namespace lockstep {

struct FaultyPolicy;

/// Owns Outputs that are large enough for a shape, and for any smaller one.
struct OutputArrays {
  OutputArrays(Device& device, Shape largest)
      : tokens(device, largest.cells()),
        ids(device, largest.cells() * kSupport),
        q(device, largest.cells() * kSupport),
        error(device, largest.cells()) {}

  [[nodiscard]] Outputs view() const { return {tokens.data(), ids.data(), q.data(), error.data()}; }

  DeviceArray<std::int32_t> tokens;
  DeviceArray<std::int32_t> ids;
  DeviceArray<float> q;
  DeviceArray<std::int32_t> error;
};

struct SelectorOptions {
  Shard shard;
  Shape largest;  ///< No round has a larger batch or depth.
  Bias bias;      ///< From a BiasTable that outlives the selector.
  std::uint64_t first_epoch = 1;
  std::chrono::nanoseconds patience = std::chrono::seconds(10);
  const std::uint32_t* abort = nullptr;  ///< See Patience.
  const FaultyPolicy* faulty =
      nullptr;  ///< For a planted fault or jitter. It outlives the selector.
};

/// Throws a UsageError about the selector's `what`, unless it is in the range.
void require_within(std::string_view what, int value, int least, int most);

/// Enqueues a copy of this rank's outbox to every peer's inbox, and of theirs to this rank's.
using Carry = std::function<void()>;

/// One rank's part of the selector of docs/reference/contract.md. This class owns its outputs and
/// state; a backend adds the computation.
class Selector {
 public:
  /// Throws UsageError for options beyond the contract's limits.
  Selector(Device& device, const SelectorOptions& options);
  Selector(const Selector&) = delete;
  Selector& operator=(const Selector&) = delete;
  virtual ~Selector() = default;

  /// Loads and allocates whatever rounds of this shape need.
  virtual void prepare(Shape shape) = 0;

  /// Enqueues a round of a prepared shape, without allocating or synchronising, so it can be
  /// captured. If the mailboxes are `carried`, `carry` is called once for each position.
  void enqueue(Shape shape, const Inputs& inputs, const Mailboxes& mail, const Carry& carry = {});

  /// Makes it a new selector. Its owner must also zero the mailboxes, while all ranks are idle.
  virtual void reset();

  /// A round without its inputs and mailboxes.
  [[nodiscard]] Round round(Shape shape) const;
  [[nodiscard]] const OutputArrays& outputs() const { return outputs_; }

 protected:
  [[nodiscard]] const FaultyPolicy* faulty() const { return options_.faulty; }
  [[nodiscard]] Device& device() const { return *device_; }

 private:
  virtual void run(const Round& round, const Carry& carry) = 0;

  Device* device_;
  SelectorOptions options_;
  OutputArrays outputs_;
  DeviceArray<std::uint32_t> sticky_;
  DeviceArray<std::uint32_t> done_;
  DeviceArray<std::uint64_t> epoch_;
  DeviceArray<std::uint32_t> cut_off_;
  DeviceArray<Stall> stall_;
  DeviceArray<Bf16> computed_bias_;
};

}  // namespace lockstep
