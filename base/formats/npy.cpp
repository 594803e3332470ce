#include "base/formats/npy.hpp"

#include <fmt/format.h>

#include <array>
#include <limits>

#include "base/error.hpp"
#include "base/number.hpp"

namespace lockstep {
namespace {

constexpr std::size_t kMaxNpyHeader = 1 << 16;
constexpr std::size_t kMaxNpyAxes = 64;

std::string read_text(ByteStream& stream, std::size_t count) {
  std::string text(count, '\0');
  stream.read(std::as_writable_bytes(std::span(text)));
  return text;
}

/// What follows a key of the header's dictionary.
std::string_view value_in(std::string_view header, std::string_view key) {
  const std::size_t at = header.find(key);
  const std::size_t value =
      at == std::string_view::npos ? at : header.find_first_not_of("'\": ", at + key.size());
  if (value == std::string_view::npos) throw UsageError(fmt::format("its header has no '{}'", key));
  return header.substr(value);
}

Extents read_npy_shape(std::string_view text) {
  if (!text.starts_with('(') || text.find(')') == std::string_view::npos)
    throw UsageError("its shape is no tuple");
  Extents shape;
  text = text.substr(1, text.find(')') - 1);
  for (std::size_t at = 0; (at = text.find_first_not_of(", L", at)) != std::string_view::npos;) {
    const std::string_view digits = text.substr(at, text.find_first_of(", L", at) - at);
    shape.push_back(parse_number<std::int64_t>(digits, 0, std::numeric_limits<std::int64_t>::max(),
                                               "an extent"));
    at += digits.size();
  }
  if (shape.size() > kMaxNpyAxes) throw UsageError("it has too many axes");
  return shape;
}

/// ml_dtypes saves bf16 as two raw bytes, and its 8-bit floats as one.
void read_npy_type(std::string_view text, StoredTensor& tensor) {
  constexpr std::array<std::pair<std::string_view, DType>, 17> kNpyTypes{{{"b1", DType::boolean},
                                                                          {"u1", DType::u8},
                                                                          {"i1", DType::i8},
                                                                          {"u2", DType::u16},
                                                                          {"i2", DType::i16},
                                                                          {"u4", DType::u32},
                                                                          {"i4", DType::i32},
                                                                          {"u8", DType::u64},
                                                                          {"i8", DType::i64},
                                                                          {"f2", DType::f16},
                                                                          {"f4", DType::f32},
                                                                          {"f8", DType::f64},
                                                                          {"c8", DType::f32},
                                                                          {"c16", DType::f64},
                                                                          {"V2", DType::bf16},
                                                                          {"V1", DType::u8},
                                                                          {"f1", DType::u8}}};
  const std::string_view code = text.substr(0, text.find_first_of("'\""));
  for (const auto& [name, type] : kNpyTypes) {
    if (code.empty() || code.substr(1) != name) continue;
    tensor.spec.type = type;
    tensor.big_endian = code[0] == '>';
    tensor.is_complex = name[0] == 'c';
    return;
  }
  throw UsageError(fmt::format("its dtype, {}, is not one of plain numbers",
                               code.starts_with('[') ? "a record" : code.substr(0, 16)));
}

}  // namespace

StoredTensor read_npy(std::string name, const StoredBytes& bytes) {
  ByteStream stream(bytes);
  const std::string start = read_text(stream, kNpyMagic.size() + 2);
  const int version = static_cast<unsigned char>(start[kNpyMagic.size()]);
  if (!start.starts_with(kNpyMagic) || version < 1 || version > 3)
    throw UsageError("it is no NumPy array of version 1 to 3");
  std::uint32_t length = 0;
  const auto length_bytes =
      std::as_writable_bytes(std::span(&length, 1)).first(version == 1 ? 2 : 4);
  stream.read(length_bytes);
  if (length > kMaxNpyHeader) throw UsageError("its header is too long");
  const std::string header = read_text(stream, length);

  StoredTensor tensor{.spec = {.name = std::move(name)},
                      .bytes = bytes,
                      .header_bytes = start.size() + length_bytes.size() + length};
  read_npy_type(value_in(header, "descr"), tensor);  // First: a record's field may be 'shape'.
  tensor.spec.shape = read_npy_shape(value_in(header, "shape"));
  tensor.column_major =
      value_in(header, "fortran_order").starts_with("True") && tensor.spec.shape.size() > 1;
  if (tensor.is_complex) tensor.spec.shape.push_back(2);

  const std::size_t present = bytes.size - tensor.header_bytes;
  if (!tensor.spec.fills(present)) {
    throw UsageError(
        fmt::format("it is {}, and has {} bytes of data", tensor.spec.describe(), present));
  }
  return tensor;
}

}  // namespace lockstep
