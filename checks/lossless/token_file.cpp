#include "checks/lossless/token_file.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <bit>
#include <cmath>
#include "base/error.hpp"
#include "base/escape.hpp"
#include "base/number.hpp"
#include "checks/oracle/scorer.hpp"

namespace lockstep {
namespace {

constexpr std::array<std::string_view, 10> kTokenFileNames{
    "logits", "tokens", "draft_probs", "draft_logits", "temperature",
    "top_k",  "top_p",  "min_p",       "requests",     "bonus"};

/// A scalar stands for every row. TensorView::real() would make a tiny temperature greedy.
double setting_at(const TensorView& tensor, std::int64_t row) {
  const std::size_t index = tensor.spec->count() == 1 ? 0 : row;
  if (tensor.spec->type == DType::f64) return std::bit_cast<double>(tensor.bits(index));
  return tensor.real(index);
}

}  // namespace

std::vector<float> softmax_of(std::span<const float> logits, double temperature) {
  std::vector<float> q(logits.size());
  if (temperature == 0) {
    q[std::ranges::max_element(logits) - logits.begin()] = 1;
    return q;
  }
  const Ranking ranking(logits, {.temperature = temperature});
  for (std::size_t id = 0; id < q.size(); ++id)
    q[id] = static_cast<float>(ranking.chance(id, ranking.all_places()));
  return q;
}

TokenFile::TokenFile(const std::filesystem::path& path, const GivenSettings& given,
                     FilterRules rules)
    : file_(path, "a lone tensor"), given_(given), rules_(std::move(rules)) {
  const TensorSpec* logits = file_.spec_of("logits");
  const TensorSpec* tokens = file_.spec_of("tokens");
  if (logits == nullptr || tokens == nullptr) {
    const std::vector<std::string> names = file_.names();
    const bool has_list = std::ranges::count(names, "logits.0") > 0;
    refuse(fmt::format("it needs the tensors 'logits' and 'tokens', and has {}{}", some_of(names),
                       has_list ? "; join the list of logits into one tensor" : ""));
  }
  const Extents& whole = logits->shape;
  if (whole.size() != 2 || logits->count() == 0 || std::ranges::max(whole) > INT32_MAX)
    refuse(fmt::format("'logits' is {}, and must be [N, vocab]; reshape it and 'tokens' alike",
                       logits->describe()));
  rows_ = whole[0];
  vocab_size_ = static_cast<int>(whole[1]);
  const std::int64_t draws = tokens->shape.size() == 2 ? tokens->shape[1] : 1;

  logits_ = find("logits", false, {whole}).value();
  tokens_ = find("tokens", true, {{rows_}, {rows_, draws}}).value();
  draft_probs_ = find("draft_probs", false, {whole});
  draft_logits_ = find("draft_logits", false, {whole});
  requests_ = find("requests", true, {{rows_}});
  bonus_ = find("bonus", true, {{rows_}});
  temperature_ = find_setting("temperature", given.temperature.has_value());
  top_k_ = find_setting("top_k", given.top_k.has_value());
  top_p_ = find_setting("top_p", given.top_p.has_value());
  min_p_ = find_setting("min_p", given.min_p.has_value());
  for (std::int64_t row = 0; row < rows_; ++row) {
    if (tokens_of(row).empty()) continue;
    try {
      settings_of(row).require_sound();
      rules_.require_filters_of(settings_of(row));
    } catch (const UsageError& error) {
      refuse(fmt::format("in row {}, {}", row, error.what()));
    }
  }
}

std::optional<TensorView> TokenFile::find(const std::string& name, bool is_integers,
                                          const std::vector<Extents>& shapes) const {
  const TensorSpec* spec = file_.spec_of(name);
  if (spec == nullptr) return std::nullopt;
  if (is_float(spec->type) == is_integers || std::ranges::count(shapes, spec->shape) == 0) {
    refuse(fmt::format("'{}' is {}, and must be {} [{}], to go with 'logits'", name,
                       spec->describe(), is_integers ? "integers" : "floats",
                       fmt::join(shapes.back(), ", ")));
  }
  return file_.find(name);
}

std::optional<TensorView> TokenFile::find_setting(const std::string& name, bool is_given) const {
  const TensorSpec* spec = file_.spec_of(name);
  if (spec == nullptr) return std::nullopt;
  if (is_given) refuse(fmt::format("it has its own '{}'; leave that option out", name));
  return find(name, !is_float(spec->type), {{}, {1}, {rows_, 1}, {rows_}});
}

SamplingSettings TokenFile::settings_of(std::int64_t row) const {
  const auto value = [row](const std::optional<TensorView>& tensor, auto given, double usual) {
    return tensor ? setting_at(*tensor, row) : given ? static_cast<double>(*given) : usual;
  };
  const double top_k = value(top_k_, given_.top_k, 0);
  if (top_k != std::trunc(top_k))
    throw UsageError(fmt::format("top-k must be a whole number, not {}", top_k));
  // Engines write -1, or the vocabulary's size and more, for no top-k.
  const bool has_top_k = top_k != -1 && top_k < vocab_size_;
  return {value(temperature_, given_.temperature, 1),
          has_top_k ? static_cast<std::int64_t>(std::max(top_k, -1e18)) : 0,
          value(top_p_, given_.top_p, 1), value(min_p_, given_.min_p, 0)};
}

std::vector<std::int64_t> TokenFile::tokens_of(std::int64_t row) const {
  const std::size_t draws = tokens_.spec->count() / rows_;
  std::vector<std::int64_t> tokens = tokens_.integers(row * draws, draws);
  std::erase_if(tokens, [](std::int64_t token) { return token < 0; });
  return tokens;
}

TokenFile::MadeRow TokenFile::make_row(std::int64_t row) const {
  const auto values_of = [&](const std::optional<TensorView>& tensor) {
    return tensor ? tensor->reals(row * vocab_size_, vocab_size_) : std::vector<float>();
  };
  const SamplingSettings settings = settings_of(row);
  const std::vector<float> logits = values_of(logits_);
  if (const auto invalid = find_invalidity(logits))
    return {.flaw = "the logits are no distribution: " + invalid->reason};

  std::vector<float> draft_logits = values_of(draft_logits_);
  std::vector<float> q = values_of(draft_probs_);
  const auto is_logit = [](float logit) { return logit < INFINITY; };
  const auto is_chance = [](float chance) { return chance >= 0 && chance < INFINITY; };
  const bool is_sound =
      std::ranges::all_of(draft_logits, is_logit) && std::ranges::all_of(q, is_chance);
  if (!is_sound && settings.temperature > 0 && part_of(row) != RoundPart::bonus) {
    return {.flaw =
                "the draft is no distribution: it has a NaN, an infinity or a negative chance; "
                "a row without a draft takes zeros"};
  }
  if (!is_sound || find_invalidity(draft_logits)) draft_logits.clear();
  if (!is_sound || std::ranges::count(q, 0.0F) == std::ssize(q)) q.clear();
  if (q.empty() && !draft_logits.empty()) q = softmax_of(draft_logits, settings.temperature);
  return {std::make_unique<TargetRow>(logits, settings, rules_, DraftRow{q, draft_logits})};
}

bool TokenFile::continues_request(std::int64_t row) const {
  return requests_ && row > 0 && row < rows_ && requests_->bits(row) == requests_->bits(row - 1);
}

RoundPart TokenFile::part_of(std::int64_t row) const {
  if (bonus_ && bonus_->integer(row) != 0) return RoundPart::bonus;
  return continues_request(row) ? RoundPart::later : RoundPart::first;
}

void TokenFile::give_to(TokenJudge& judge, ThreadPool& threads,
                        std::optional<std::int64_t> round) const {
  const std::int64_t at_once = std::clamp((1 << 22) / vocab_size_, 1, 1024);
  for (std::int64_t first = 0; first < rows_; first += at_once) {
    std::vector<MadeRow> made(std::min(at_once, rows_ - first));
    threads.for_each_index(made.size(), [&](std::size_t index) {
      const std::int64_t row = first + static_cast<std::int64_t>(index);
      const std::vector<std::int64_t> tokens = tokens_of(row);
      if (!tokens.empty()) made[index] = make_row(row);
      if (made[index].row && tokens.front() < vocab_size_)
        std::ignore = made[index].row->weigh(tokens.front(), part_of(row));
    });

    Emission emission;
    for (std::int64_t row = first; const auto& [target, flaw] : made) {
      if (emission.tokens.empty())
        emission = {round, static_cast<int>(row), requests_ ? requests_->bits(row) : row};
      if (!flaw.empty()) judge.refuse({round, static_cast<int>(row)}, 0, flaw);
      if (target) {
        for (const std::int64_t token : tokens_of(row))
          emission.tokens.push_back({target.get(), token, part_of(row)});
      }
      ++row;
      const bool goes_on = continues_request(row) && row < first + at_once;
      if (!goes_on && !emission.tokens.empty()) judge.add(std::exchange(emission, {}));
    }
  }
}

std::vector<std::string> TokenFile::ignored() const {
  std::vector<std::string> names = file_.names();
  std::erase_if(names, [](auto& name) { return std::ranges::count(kTokenFileNames, name) > 0; });
  return names;
}

void TokenFile::refuse(const std::string& reason) const {
  throw UsageError(fmt::format("{}: {}", file_.path().string(), reason));
}

}  // namespace lockstep
