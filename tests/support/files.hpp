#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "base/tensor.hpp"

namespace lockstep::test {

/// A new folder, with a space and more than ASCII in its name, that goes with its owner.
class TempFolder {
 public:
  explicit TempFolder(const std::filesystem::path& parent = std::filesystem::temp_directory_path());
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::filesystem::path& path);

/// A tensor with its data.
struct Tensor {
  TensorSpec spec;
  std::vector<std::byte> data;

  /// All zeros.
  explicit Tensor(TensorSpec of) : spec(std::move(of)), data(spec.bytes()) {}

  template <class T>
  Tensor(TensorSpec of, const std::vector<T>& values) : spec(std::move(of)) {
    const auto bytes = std::as_bytes(std::span(values));
    data.assign(bytes.begin(), bytes.end());
  }

  [[nodiscard]] TensorView view() const { return {&spec, data}; }
};

void write_tensors(const std::filesystem::path& path, const std::vector<Tensor>& tensors);

}  // namespace lockstep::test
