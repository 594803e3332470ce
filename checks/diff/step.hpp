#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/formats/tensor_file.hpp"
#include "checks/diff/dump.hpp"

namespace lockstep {

/// A tensor of a dump, whose elements are read once, in order.
class DumpedTensor {
 public:
  DumpedTensor(std::shared_ptr<const TensorFile> file, const std::string& stored_name,
               std::string name);

  [[nodiscard]] const TensorSpec& spec() const { return spec_; }
  /// Takes the first axis for steps, and returns their number. spec() is then one step's.
  std::int64_t unstack();
  void read(std::span<std::byte> out);
  /// Frees what reading took.
  void finish() { stream_.reset(); }

 private:
  std::shared_ptr<const TensorFile> file_;
  std::shared_ptr<const StoredTensor> stored_;
  TensorSpec spec_;
  std::optional<TensorStream> stream_;
};

/// One rank's tensors of a step, by name.
using Step = std::map<std::string, DumpedTensor>;

/// A bare tensor is named by its file's label. Where `is_wanted` says no, it is not read.
/// Throws UsageError.
Step open_step(const std::vector<DumpFile>& files,
               const std::function<bool(const std::string&)>& is_wanted);

}  // namespace lockstep
