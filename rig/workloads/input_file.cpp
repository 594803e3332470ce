#include "rig/workloads/input_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.hpp"
#include "base/escape.hpp"

namespace lockstep {
namespace {

constexpr float kDefaultTemperature = 0.7F;
constexpr std::int64_t kMaxColumns = std::int64_t{2} * kMaxVocab;
constexpr std::array<std::string_view, 8> kKnownTensors{"logits",      "vocab_size", "live_rows",
                                                        "temperature", "keys",       "anchor",
                                                        "markov_in",   "markov_out"};

void read_bf16(const TensorView& tensor, std::size_t first, std::span<Bf16> out) {
  if (tensor.spec->type == DType::bf16) {
    std::memcpy(out.data(), &tensor.data[first * sizeof(Bf16)], out.size_bytes());
    return;
  }
  for (Bf16& value : out) value = to_bf16(tensor.real(first++));
}

/// An f64 that only rounds to 0 does not mean a greedy row.
bool is_temperature(const TensorView& tensor, std::size_t index) {
  const float value = tensor.real(index);
  const bool has_vanished = value == 0 && tensor.spec->type == DType::f64 &&
                            std::bit_cast<double>(tensor.bits(index)) != 0;
  return temperature_in_range(value) && !has_vanished;
}

Extents with_leading(std::int64_t extent, Extents shape) {
  shape.insert(shape.begin(), extent);
  return shape;
}

bool is_known_tensor(const std::string& name) {
  return std::ranges::count(kKnownTensors, name) > 0;
}

/// Libraries differ in whether they save a number with no axis or with one.
bool is_scalar(const Extents& shape) { return shape.empty() || shape == Extents{1}; }

}  // namespace

InputFile::InputFile(const std::filesystem::path& path, std::uint64_t seed)
    : path_(path), file_(path, "logits"), seed_(seed) {
  read_logits();
  read_vocab_size();
  read_live_rows();
  temperature_ = read_per_row("temperature", Numbers::any, {});
  keys_ = read_per_row("keys", Numbers::integers, {3});
  anchor_ = read_per_row("anchor", Numbers::integers, {});
  read_markov();
  for (std::optional<PerRow>* one : {&live_rows_, &temperature_, &keys_, &anchor_}) {
    if (*one) (*one)->tensor = with_data((*one)->tensor);
  }
  check_rounds();
  logits_ = with_data(logits_);
  for (std::optional<TensorView>* weights : {&markov_in_, &markov_out_}) {
    if (*weights) *weights = with_data(**weights);
  }
}

std::optional<TensorView> InputFile::find(const std::string& name, Numbers numbers) const {
  const TensorSpec* spec = file_.spec_of(name);
  if (spec == nullptr) return std::nullopt;
  const DType type = spec->type;
  if (is_integer(type) ? numbers != Numbers::floats
                       : is_float(type) && numbers != Numbers::integers) {
    return TensorView{spec};
  }
  refuse(fmt::format("'{}' must hold {}, and is {}", name,
                     numbers == Numbers::integers ? "integers" : "floating-point numbers",
                     spec->describe()));
}

TensorView InputFile::with_data(const TensorView& tensor) const {
  return file_.find(tensor.spec->name).value();
}

void InputFile::read_logits() {
  const auto names = file_.names();
  const bool is_lone = names.size() == 1 && !is_known_tensor(names[0]);
  const auto logits = find(is_lone ? names[0] : "logits", Numbers::floats);
  if (!logits) refuse("there is no tensor 'logits'; the file has " + some_of(names));
  logits_ = *logits;
  Extents shape = logits_.spec->shape;
  if (shape.empty() || shape.size() > 4) {
    refuse(fmt::format(
        "'logits' must be [rounds, batch, depth, columns], or have fewer axes, and is {}",
        logits_.spec->describe()));
  }
  if (shape.size() == 2) shape.insert(shape.begin() + 1, 1);
  shape.insert(shape.begin(), 4 - shape.size(), 1);
  if (shape[0] == 0) refuse("'logits' has no rounds");
  const auto axis = [&shape](std::string_view name) {
    return fmt::format("'logits' reads as [rounds, batch, depth, columns] = [{}]; its {}",
                       fmt::join(shape, ", "), name);
  };
  require_within(axis("batch"), shape[1], 1, kMaxBatch);
  require_within(axis("depth"), shape[2], 1, kMaxDepth);
  require_within(axis("columns"), shape[3], kSupport, kMaxColumns);
  rounds_ = shape[0];
  shape_ = {static_cast<int>(shape[1]), static_cast<int>(shape[2])};
  columns_ = static_cast<int>(shape[3]);
}

void InputFile::read_vocab_size() {
  const auto given = find("vocab_size", Numbers::integers);
  if (given && given->spec->count() != 1) {
    refuse("'vocab_size' must be a scalar, and is " + given->spec->describe());
  }
  const std::int64_t size = given ? with_data(*given).integer(0) : columns_;
  require_within(given ? "'vocab_size'" : "the columns of 'logits'", size, kSupport,
                 std::min(columns_, kMaxVocab));
  vocab_size_ = static_cast<int>(size);
}

void InputFile::read_live_rows() {
  const auto given = find("live_rows", Numbers::integers);
  if (!given) return;
  const bool per_round = given->spec->shape == Extents{rounds_};
  if (!per_round && !is_scalar(given->spec->shape)) {
    refuse(fmt::format("'live_rows' must be a scalar or [{}], one for each round, and is {}",
                       rounds_, given->spec->describe()));
  }
  live_rows_ = PerRow{*given, per_round ? 1U : 0U};
}

std::optional<InputFile::PerRow> InputFile::read_per_row(const std::string& name, Numbers numbers,
                                                         const Extents& of_row) const {
  const auto tensor = find(name, numbers);
  if (!tensor) return std::nullopt;
  const std::size_t values = TensorSpec{.shape = of_row}.count();
  const Extents of_round = with_leading(shape_.batch, of_row);
  const Extents of_file = with_leading(rounds_, of_round);
  const Extents& shape = tensor->spec->shape;
  if (shape == of_round) return PerRow{*tensor, 0, values};
  if (shape == of_file) return PerRow{*tensor, shape_.batch * values, values};
  if (of_row.empty() ? is_scalar(shape) : shape == of_row && shape_.batch == 1)
    return PerRow{*tensor};
  if (of_row.empty() && rounds_ > 1 && shape == Extents{rounds_}) return PerRow{*tensor, 1, 0};
  refuse(fmt::format("'{}' must be {}[{}] or [{}] to go with 'logits', and is {}", name,
                     of_row.empty() ? "a scalar, " : "", fmt::join(of_round, ", "),
                     fmt::join(of_file, ", "), tensor->spec->describe()));
}

void InputFile::read_markov() {
  markov_in_ = find("markov_in", Numbers::floats);
  markov_out_ = find("markov_out", Numbers::floats);
  if (!markov_in_ && !markov_out_) return;
  if (!markov_in_ || !markov_out_) {
    refuse(fmt::format("it has '{}' but no '{}'; give both or neither",
                       markov_in_ ? "markov_in" : "markov_out",
                       markov_in_ ? "markov_out" : "markov_in"));
  }
  for (const TensorSpec* spec : {markov_in_->spec, markov_out_->spec}) {
    if (spec->shape.size() != 2 || spec->shape[0] < vocab_size_) {
      refuse(fmt::format("'{}' must be [at least {}, markov_rank], and is {}", spec->name,
                         vocab_size_, spec->describe()));
    }
    require_within(fmt::format("the rank of '{}'", spec->name), spec->shape[1], 1, kMaxMarkovRank);
  }
  if (markov_in_->spec->shape[1] != markov_out_->spec->shape[1]) {
    refuse(fmt::format("'markov_in' has rank {} and 'markov_out' has rank {}",
                       markov_in_->spec->shape[1], markov_out_->spec->shape[1]));
  }
}

void InputFile::check_rounds() const {
  for (std::int64_t round = 0; round < rounds_; ++round) {
    require_within(fmt::format("'live_rows' in round {}", round), live_rows(round), 0,
                   shape_.batch);
    // The inputs of a padding row never matter, so they may be anything.
    for (int row = 0; row < live_rows(round); ++row) {
      const auto place = [&](std::string_view name) {
        return fmt::format("'{}' of row {} in round {}", name, row, round);
      };
      const RowInputs inputs = row_inputs(round, row);
      if (temperature_ && !is_temperature(temperature_->tensor, temperature_->index(round, row))) {
        refuse(fmt::format("{} must be 0, or 1e-6 to 1e6, and is {}", place("temperature"),
                           temperature_->tensor.text(temperature_->index(round, row))));
      }
      if (inputs.anchor < 0 || inputs.anchor >= vocab_size_) {
        refuse(fmt::format("{} must be 0 to {}, and is {}", place("anchor"), vocab_size_ - 1,
                           anchor_->tensor.text(anchor_->index(round, row))));
      }
    }
  }
}

std::int64_t InputFile::live_rows(std::int64_t round) const {
  return live_rows_ ? live_rows_->tensor.integer(live_rows_->index(round, 0)) : shape_.batch;
}

RowInputs InputFile::row_inputs(std::int64_t round, int row) const {
  RowInputs inputs{.temperature = kDefaultTemperature, .seed = seed_ + row};
  if (temperature_) inputs.temperature = temperature_->tensor.real(temperature_->index(round, row));
  if (anchor_) {
    inputs.anchor = static_cast<std::int32_t>(std::clamp<std::int64_t>(
        anchor_->tensor.integer(anchor_->index(round, row)), -1, kMaxVocab));
  }
  if (keys_) {
    const std::size_t first = keys_->index(round, row);
    inputs.seed = keys_->tensor.bits(first);
    inputs.round = keys_->tensor.bits(first + 1);
    inputs.first_position = keys_->tensor.bits(first + 2);
  }
  if (!keys_ || keys_->round_stride == 0) inputs.round += round;
  return inputs;
}

RoundInputs InputFile::round(std::int64_t round, Shape /*shape*/) const {
  RoundInputs inputs{
      .depth = shape_.depth,
      .live_rows = static_cast<int>(live_rows(round)),
      .logits = [this, round](int row, int position, int first, std::span<Bf16> out) {
        const std::size_t cell = round * shape_.cells() + shape_.cell(row, position);
        read_bf16(logits_, cell * columns_ + first, out);
      }};
  for (int row = 0; row < shape_.batch; ++row) inputs.rows.push_back(row_inputs(round, row));
  return inputs;
}

MarkovWeights InputFile::markov_weights() const {
  if (!markov_in_) return {};
  const auto rank = static_cast<int>(markov_in_->spec->shape[1]);
  const std::size_t count = static_cast<std::size_t>(vocab_size_) * rank;
  MarkovWeights weights{rank, std::vector<Bf16>(count), std::vector<Bf16>(count)};
  read_bf16(*markov_in_, 0, weights.in);
  read_bf16(*markov_out_, 0, weights.out);
  return weights;
}

std::vector<std::string> InputFile::notes() const {
  std::vector<std::string> notes;
  if (logits_.spec->name != "logits") {
    notes.push_back(fmt::format("the input's only tensor, {}, is taken as 'logits'",
                                some_of({logits_.spec->name})));
  }
  for (const auto& tensor : {std::optional(logits_), markov_in_, markov_out_}) {
    if (!tensor || tensor->spec->type == DType::bf16) continue;
    notes.push_back(fmt::format("{} is {}; it was converted to f32 and rounded to bf16",
                                some_of({tensor->spec->name}), name_of(tensor->spec->type)));
  }
  std::vector<std::string> others;
  for (const auto& member : file_.members()) others.push_back(member.stored.spec.name);
  std::erase_if(others, [this](const std::string& name) {
    return is_known_tensor(name) || name == logits_.spec->name;
  });
  if (!others.empty())
    notes.push_back("these tensors of the input are ignored: " + some_of(others));
  return notes;
}

void InputFile::require_within(const std::string& what, std::int64_t value, std::int64_t least,
                               std::int64_t most) const {
  if (value >= least && value <= most) return;
  refuse(fmt::format("{} must be {} to {}, and is {}", what, least, most, value));
}

void InputFile::refuse(const std::string& reason) const {
  throw UsageError(fmt::format("{}: {}", path_.string(), reason));
}

}  // namespace lockstep
