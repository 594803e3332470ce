#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/formats/stored_tensor.hpp"
#include "base/safetensors.hpp"

namespace lockstep {

/// Writes the tensors of a `torch.save` file as safetensors, and returns an error or null. Only the
/// Python package sets one.
using TorchConverter = const char* (*)(const char* from, const char* to, const char* lone_name);
TorchConverter& torch_converter();

/// The tensors of a safetensors, .npy, .npz or `torch.save` file, which is known by its content.
/// It may be larger than memory. Every failure is a UsageError that names the file.
class TensorFile {
 public:
  /// A file's one bare tensor gets `lone_name`.
  TensorFile(const std::filesystem::path& path, const std::string& lone_name);

  [[nodiscard]] std::vector<std::string> names() const;
  /// One of names(). A tensor of a type that is not known is a vector of its bytes.
  [[nodiscard]] StoredTensor stored(const std::string& name) const;
  /// What find() would give, without reading any data. Null if there is no such tensor.
  [[nodiscard]] const TensorSpec* spec_of(const std::string& name) const;
  /// The whole tensor, for as long as the file lives. It is unpacked to disk if need be.
  [[nodiscard]] std::optional<TensorView> find(const std::string& name) const;

  [[nodiscard]] std::span<const std::byte> bytes() const { return file_.bytes(); }
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  /// Adds the file and the tensor to the words of a UsageError.
  void explaining(const std::string& name, const std::function<void()>& action) const;

 private:
  /// From `numpy.savez` or `torch.save`.
  void read_archive(const std::string& lone_name);
  void convert_torch(const std::string& lone_name);

  std::filesystem::path path_;
  MappedFile file_;
  std::optional<SafetensorsReader> safetensors_;
  std::map<std::string, StoredBytes> arrays_;  ///< Each is read when it is asked for.
  struct Unpacked {
    TensorSpec spec;
    std::optional<MappedFile> file;
  };
  mutable std::map<std::string, Unpacked> unpacked_;
};

}  // namespace lockstep
