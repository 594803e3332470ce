#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "base/file.hpp"
#include "base/tensor.hpp"

struct z_stream_s;

namespace lockstep {

/// Some bytes of a mapped file, which may be a member of a zip archive.
struct StoredBytes {
  std::span<const std::byte> packed;
  std::size_t size = 0;  ///< Once unpacked.
  bool deflated = false;
  std::optional<std::uint32_t> crc;
};

/// Reads them in order, in constant memory. Every failure is a UsageError.
class ByteStream {
 public:
  explicit ByteStream(const StoredBytes& stored);

  void read(std::span<std::byte> out);

 private:
  void inflate_into(std::span<std::byte> out);
  void consume(std::size_t count);

  StoredBytes rest_;
  const std::byte* held_from_;
  std::uint32_t crc_ = 0;
  std::shared_ptr<z_stream_s> inflater_;
};

/// Reads them through, if they have a checksum. Throws UsageError.
void require_intact(const StoredBytes& stored);

/// A tensor as a file has it.
struct StoredTensor {
  TensorSpec spec;
  StoredBytes bytes;
  std::size_t header_bytes = 0;  ///< These come before the data.
  bool big_endian = false;
  bool column_major = false;
  bool is_complex = false;  ///< The last axis is the two parts, which stay side by side.

  /// Whether its data can be used where it lies.
  [[nodiscard]] bool is_plain() const { return !bytes.deflated && !big_endian && !column_major; }
};

/// Reads its elements in row-major order, little-endian. Every failure is a UsageError.
class TensorStream {
 public:
  explicit TensorStream(const StoredTensor& tensor);

  /// Whole elements.
  void read(std::span<std::byte> out);

 private:
  void gather(std::span<std::byte> out);

  const StoredTensor* tensor_;
  ByteStream bytes_;
  std::optional<MappedFile> unpacked_;  ///< A column-major tensor can't be read in order.
  std::span<const std::byte> columns_;
  std::size_t next_ = 0;
};

/// Copies what `read` gives into a file without a name, and maps it.
MappedFile spill(std::size_t bytes, const std::function<void(std::span<std::byte>)>& read);

}  // namespace lockstep
