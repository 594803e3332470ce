#include "checks/diff/step.hpp"

#include <fmt/format.h>

#include <utility>

#include "base/error.hpp"

namespace lockstep {

DumpedTensor::DumpedTensor(std::shared_ptr<const TensorFile> file, const std::string& stored_name,
                           std::string name)
    : file_(std::move(file)),
      stored_(std::make_shared<StoredTensor>(file_->stored(stored_name))),
      spec_(stored_->spec) {
  spec_.name = std::move(name);
}

std::int64_t DumpedTensor::unstack() {
  if (spec_.shape.empty()) {
    throw UsageError(fmt::format(
        "{}: '{}' is a scalar, so it has no axis of steps; leave it out with --role {}=ignore",
        file_->path().string(), spec_.name, spec_.name));
  }
  const std::int64_t steps = spec_.shape.front();
  spec_.shape.erase(spec_.shape.begin());
  return steps;
}

void DumpedTensor::read(std::span<std::byte> out) {
  file_->explaining(stored_->spec.name, [&] {
    if (!stream_) stream_.emplace(*stored_);
    stream_->read(out);
  });
}

Step open_step(const std::vector<DumpFile>& files,
               const std::function<bool(const std::string&)>& is_wanted) {
  Step step;
  for (const auto& [path, label] : files) {
    const auto file = std::make_shared<const TensorFile>(path, label.empty() ? "array" : label);
    for (const std::string& stored_name : file->names()) {
      // Several files may have the same names, each for its layer.
      const std::string name =
          step.contains(stored_name) ? fmt::format("{}/{}", label, stored_name) : stored_name;
      if (is_wanted(name) && !step.try_emplace(name, file, stored_name, name).second) {
        throw UsageError(fmt::format("{} has '{}', and so has another file of its step",
                                     path.string(), stored_name));
      }
    }
  }
  return step;
}

}  // namespace lockstep
