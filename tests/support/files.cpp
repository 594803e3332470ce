#include "tests/support/files.hpp"

#include <cstdlib>
#include <fstream>

#include "base/error.hpp"
#include "base/safetensors.hpp"

namespace lockstep::test {

TempFolder::TempFolder(const std::filesystem::path& parent) {
  std::string name = parent / "lockstep тест XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) throw MachineError(with_errno("cannot make " + name));
  path_ = name;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string read_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (char next = 0; file.get(next);) text += next;
  return text;
}

void write_tensors(const std::filesystem::path& path, const std::vector<Tensor>& tensors) {
  std::vector<TensorSpec> specs;
  specs.reserve(tensors.size());
  for (const Tensor& tensor : tensors) specs.push_back(tensor.spec);
  SafetensorsWriter writer(path, specs);
  for (const Tensor& tensor : tensors) writer.append(tensor.spec.name, tensor.data);
  writer.commit();
}

}  // namespace lockstep::test
