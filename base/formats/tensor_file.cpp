#include "base/formats/tensor_file.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/formats/npy.hpp"
#include "base/formats/zip.hpp"

namespace lockstep {

TorchConverter& torch_converter() {
  static TorchConverter converter = nullptr;
  return converter;
}

TensorFile::TensorFile(const std::filesystem::path& path, const std::string& lone_name)
    : path_(path), file_(path) {
  using namespace std::string_view_literals;
  constexpr std::string_view kOldTorchMagic = "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"sv;
  const std::string_view start(reinterpret_cast<const char*>(bytes().data()), bytes().size());
  // A safetensors file begins with a length, which can spell anything.
  const bool is_zip = start.starts_with(kZipMagic) &&
                      (start.substr(2, 2) == "\3\4" || start.substr(2, 2) == "\5\6");
  bool is_torch = start.starts_with(kOldTorchMagic);
  if (start.starts_with(kNpyMagic)) {
    arrays_[lone_name] = {bytes(), bytes().size()};
  } else if (is_zip) {
    explaining("", [&] {
      bool is_repacked = false;
      for (const auto& [name, member] : read_zip(bytes())) {
        const bool is_pickle = name.ends_with("/data.pkl");
        is_torch = is_torch || is_pickle;
        if (is_pickle || name.find("/data/") != std::string::npos) is_repacked |= member.deflated;
        if (name.ends_with(".npy")) arrays_[name.substr(0, name.size() - 4)] = member;
      }
      // PyTorch would unpack a bomb into memory, and map packed bytes as if they were numbers.
      if (is_torch && is_repacked)
        throw UsageError("it was compressed after torch.save wrote it; give the original");
    });
  } else if (!is_torch) {
    safetensors_.emplace(path);
  }
  if (is_torch) explaining("", [&] { convert_torch(lone_name); });
}

void TensorFile::convert_torch(const std::string& lone_name) {
  if (torch_converter() == nullptr) {
    throw UsageError("a torch.save file needs the `lockstep` command that pip installs");
  }
  const ScratchFile converted(bytes().size());
  if (const char* error =
          torch_converter()(path_.c_str(), converted.path().c_str(), lone_name.c_str()))
    throw UsageError(error);
  safetensors_.emplace(converted.path());
}

std::vector<std::string> TensorFile::names() const {
  if (safetensors_) return safetensors_->names();
  std::vector<std::string> names;
  names.reserve(arrays_.size());
  for (const auto& [name, array] : arrays_) names.push_back(name);
  return names;
}

StoredTensor TensorFile::stored(const std::string& name) const {
  if (safetensors_) {
    const auto [spec, data] = safetensors_->raw(name);
    return {spec, {data, data.size()}};
  }
  StoredTensor tensor;
  explaining(name, [&] { tensor = read_npy(name, arrays_.at(name)); });
  return tensor;
}

const TensorSpec* TensorFile::spec_of(const std::string& name) const {
  if (safetensors_) return safetensors_->find(name).value_or(TensorView{}).spec;
  if (!arrays_.contains(name)) return nullptr;
  return &unpacked_.try_emplace(name, Unpacked{stored(name).spec}).first->second.spec;
}

std::optional<TensorView> TensorFile::find(const std::string& name) const {
  if (safetensors_) return safetensors_->find(name);
  if (spec_of(name) == nullptr) return std::nullopt;
  const StoredTensor tensor = stored(name);
  Unpacked& whole = unpacked_.at(name);
  if (tensor.is_plain()) {
    explaining(name, [&] { require_intact(tensor.bytes); });
    return TensorView{&whole.spec, tensor.bytes.packed.subspan(tensor.header_bytes)};
  }
  explaining(name, [&] {
    if (whole.file) return;
    TensorStream stream(tensor);
    whole.file = spill(tensor.spec.bytes(), [&stream](auto out) { stream.read(out); });
  });
  return TensorView{&whole.spec, whole.file->bytes()};
}

void TensorFile::explaining(const std::string& name, const std::function<void()>& action) const {
  try {
    action();
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}{}: {}", path_.string(), name.empty() ? "" : ", '" + name + "'",
                                 error.what()));
  }
}

}  // namespace lockstep
