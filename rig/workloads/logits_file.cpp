#include <fmt/format.h>
#include "base/escape.hpp"
#include "base/number.hpp"
#include "checks/oracle/scorer.hpp"
#include "rig/workloads/requests.hpp"

namespace lockstep {

LogitsFile::LogitsFile(const std::filesystem::path& path) : file_(path, "logits") {
  const auto refuse_if = [&path](bool is_wrong, const std::string& reason) {
    if (is_wrong) throw UsageError(fmt::format("{}: {}", path.string(), reason));
  };
  const TensorSpec* spec = file_.spec_of("logits");
  refuse_if(spec == nullptr, "there is no tensor 'logits'; the file has " + some_of(file_.names()));
  refuse_if(!is_float(spec->type) || spec->shape.empty() || spec->count() == 0 ||
                spec->shape.back() < kSupport || spec->shape.back() > kMaxVocab,
            fmt::format("'logits' is {}, and must be floats with {} to {} columns",
                        spec->describe(), kSupport, kMaxVocab));
  const TensorSpec* draft = file_.spec_of("draft_logits");
  refuse_if(draft != nullptr && (!is_float(draft->type) || draft->shape != spec->shape),
            "'draft_logits' must be floats of the shape of 'logits'");
  logits_ = file_.find("logits").value();
  draft_logits_ = file_.find("draft_logits");

  std::int64_t vocab_size = spec->shape.back();
  if (const TensorSpec* size = file_.spec_of("vocab_size")) {
    refuse_if(!is_integer(size->type) || size->count() != 1, "'vocab_size' must be one integer");
    vocab_size = file_.find("vocab_size").value().integer(0);
    refuse_if(vocab_size < kSupport || vocab_size > spec->shape.back(),
              fmt::format("'vocab_size' must be {} to {}", kSupport, spec->shape.back()));
  }
  refuse_if(rows() < 2, "'logits' has one row, and a step that mixes rows up would pass on that");
  vocab_size_ = static_cast<int>(vocab_size);
  for (std::size_t row = 0; row < rows(); ++row) {
    auto invalid = find_invalidity(logits(row));
    if (!invalid && draft_logits_) invalid = find_invalidity(draft_logits(row));
    if (invalid) refuse_if(true, fmt::format("in row {}, {}", row, invalid->reason));
  }
}

std::vector<float> LogitsFile::logits(std::size_t row) const {
  return logits_.reals(row * columns(), vocab_size_);
}

std::vector<float> LogitsFile::draft_logits(std::size_t row) const {
  return draft_logits_ ? draft_logits_->reals(row * columns(), vocab_size_) : std::vector<float>();
}

}  // namespace lockstep
