#include "base/formats/tensor_file.hpp"

#include <fmt/format.h>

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
  if (file_.text().starts_with(kNpyMagic)) {
    arrays_[lone_name] = {bytes(), bytes().size()};
  } else if (file_.text().starts_with(kOldTorchMagic)) {
    explaining("", [&] { convert_torch(lone_name); });
  } else if (is_zip(file_.text())) {
    explaining("", [&] { read_archive(lone_name); });
  } else {
    safetensors_.emplace(path);
  }
}

void TensorFile::read_archive(const std::string& lone_name) {
  bool is_torch = false;
  bool is_repacked = false;
  for (const auto& [name, member] : read_zip(bytes())) {
    const bool is_pickle = name.ends_with("/data.pkl");
    is_torch = is_torch || is_pickle;
    if (is_pickle || name.find("/data/") != std::string::npos) is_repacked |= member.deflated;
    if (name.ends_with(".npy")) arrays_[name.substr(0, name.size() - 4)] = member;
  }
  if (!is_torch) return;
  // PyTorch would unpack a bomb into memory, and map packed bytes as if they were numbers.
  if (is_repacked)
    throw UsageError("it was compressed after torch.save wrote it; give the original");
  convert_torch(lone_name);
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
