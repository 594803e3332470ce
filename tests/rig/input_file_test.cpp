#include "rig/workloads/input_file.hpp"

#include <cmath>

#include "tests/support/expect.hpp"
#include "tests/support/files.hpp"

namespace lockstep::test {
namespace {

Tensor logits(Extents shape, DType type = DType::bf16) {
  return Tensor({"logits", type, std::move(shape)});
}

Tensor integers(const std::string& name, Extents shape, const std::vector<std::int64_t>& values) {
  return {{name, DType::i64, std::move(shape)}, values};
}

Tensor temperature(Extents shape, const std::vector<float>& values) {
  return {{"temperature", DType::f32, std::move(shape)}, values};
}

InputFile read(const std::vector<Tensor>& tensors, std::uint64_t seed = 0) {
  const TempFolder folder;
  write_tensors(folder / "input", tensors);
  return {folder / "input", seed};
}

TEST(InputFile, TakesLogitsWithOneToFourAxes) {
  const std::vector<std::tuple<Extents, std::int64_t, Shape>> layouts{
      {{40}, 1, {1, 1}}, {{3, 40}, 1, {3, 1}}, {{3, 2, 40}, 1, {3, 2}}, {{5, 3, 2, 40}, 5, {3, 2}}};
  for (const auto& [axes, rounds, shape] : layouts) {
    const InputFile file = read({logits(axes)});
    EXPECT_EQ(file.rounds(), rounds);
    EXPECT_EQ(file.shape(), shape);
    EXPECT_EQ(file.vocab_size(), 40);
  }
}

TEST(InputFile, HasTheContractsDefaults) {
  const InputFile file = read({logits({5, 3, 2, 40})}, 100);
  const RoundInputs inputs = file.round(4, file.shape());
  EXPECT_EQ(inputs.live_rows, 3);
  const auto [warmth, anchor, seed, round, first_position] = inputs.rows[2];
  EXPECT_EQ(std::tuple(warmth, anchor, seed, round, first_position),
            std::tuple(0.7F, 0, 102, 4, 0));
}

TEST(InputFile, CountsTheRoundOfKeysUpOnlyWithoutARoundsAxis) {
  const auto round_1 = [](const Tensor& keys) {
    return read({logits({2, 1, 1, 40}), keys}).round(1, {}).rows[0].round;
  };
  EXPECT_EQ(round_1(integers("keys", {1, 3}, {0, -1, 0})), 0);
  EXPECT_EQ(round_1(integers("keys", {2, 1, 3}, {0, 5, 0, 0, 5, 0})), 5);
}

TEST(InputFile, SpreadsAScalarTemperatureAndReadsNarrowIntegers) {
  const RoundInputs inputs = read({logits({2, 40}),
                                   temperature({}, {1.5F}),
                                   {{"anchor", DType::u8, {2}}, std::vector<std::uint8_t>{1, 39}}})
                                 .round(0, {});
  EXPECT_EQ(inputs.rows[1].temperature, 1.5F);
  EXPECT_EQ(inputs.rows[1].anchor, 39);
}

TEST(InputFile, RoundsThroughF32AndSaysWhatItConvertedAndIgnored) {
  // Just above a tie of bf16, until f32 rounds the excess away.
  const InputFile file =
      read({{{"logits", DType::f64, {32}}, std::vector(32, 1 + 0x1p-8 + 0x1p-40)},
            Tensor({"hidden", DType::f32, {2}})});
  Bf16 first = 0;
  file.round(0, {}).logits(0, 0, 0, {&first, 1});
  EXPECT_EQ(widen(first), 1);
  ASSERT_EQ(file.notes().size(), 2);
  EXPECT_TRUE(has(file.notes()[0], "'logits' is F64"));
  EXPECT_TRUE(has(file.notes()[1], "ignored: 'hidden'"));
}

TEST(InputFile, LetsAPaddingRowHoldAnything) {
  EXPECT_EQ(read({logits({2, 40}), integers("live_rows", {}, {1}), temperature({2}, {1, NAN}),
                  integers("anchor", {2}, {0, -7})})
                .round(0, {})
                .live_rows,
            1);
}

TEST(InputFile, ReadsTheSameFromEveryLibrarysFile) {
  for (const std::string name : {"torch.safetensors", "numpy.safetensors", "stored.npz",
                                 "packed.npz", "lone.safetensors", "lone.npy", "lone.npz"}) {
    SCOPED_TRACE(name);
    const InputFile file(LOCKSTEP_SOURCE_DIR "/tests/samples/tensors-1/" + name, 0);
    ASSERT_EQ(file.shape(), (Shape{2, 1}));
    const RoundInputs round = file.round(0, file.shape());
    std::vector<Bf16> values(40);
    round.logits(1, 0, 0, values);
    for (int column = 0; column < 40; ++column)
      EXPECT_EQ(widen(values[column]), ((40 + column) * 7 % 23 - 11) / 4.0);
    if (name.starts_with("lone")) {
      EXPECT_TRUE(name == "lone.npy" || has(file.notes().at(0), "is taken as 'logits'"));
      continue;
    }
    const auto [temperature, anchor, seed, counter, position] = round.rows.at(1);
    EXPECT_EQ(std::tuple(file.vocab_size(), round.live_rows, temperature, anchor),
              std::tuple(36, 2, 0.5F, 5));
    EXPECT_EQ((std::array{seed, counter, position}), (std::array<std::uint64_t, 3>{10, 3, 4}));
  }
}

TEST(InputFile, NamesWhatItRefuses) {
  const Tensor two_rows = logits({2, 40});
  const auto weights = [](const char* name, Extents shape) {
    return Tensor({name, DType::bf16, std::move(shape)});
  };
  const std::vector<std::pair<std::vector<Tensor>, std::string>> files{
      {{Tensor({"scores", DType::f32, {40}}), Tensor({"q", DType::f32, {40}})},
       "no tensor 'logits'; the file has 'q', 'scores'"},
      {{temperature({40}, std::vector<float>(40))},
       "no tensor 'logits'; the file has 'temperature'"},
      {{logits({40}, DType::i32)}, "floating-point"},
      {{logits({})}, "fewer axes"},
      {{logits({0, 1, 1, 40})}, "no rounds"},
      {{logits({257, 40})}, "[1, 257, 1, 40]; its batch must be 1 to 256"},
      {{logits({1, 17, 40})}, "its depth must be 1 to 16"},
      {{logits({31})}, "its columns must be 32"},
      {{logits({kMaxVocab + 1})}, "32 to 2097152"},
      {{two_rows, integers("vocab_size", {}, {41})}, "'vocab_size' must be 32 to 40"},
      {{two_rows, integers("live_rows", {}, {3})}, "'live_rows' in round 0 must be 0 to 2"},
      {{two_rows, integers("live_rows", {2}, {1, 1})}, "one for each round"},
      {{two_rows, temperature({2}, {1, -1})}, "'temperature' of row 1"},
      {{two_rows, temperature({2}, {NAN, 1})}, "'temperature' of row 0"},
      {{two_rows, temperature({3}, {1, 1, 1})}, "'temperature' must be a scalar, [2] or [1, 2]"},
      {{two_rows, integers("anchor", {2}, {0, 40})}, "must be 0 to 39, and is 40"},
      {{two_rows, integers("anchor", {2}, {0, std::int64_t{1} << 32})}, "is 4294967296"},
      {{two_rows, Tensor({"keys", DType::f32, {2, 3}})}, "'keys' must hold integers"},
      {{two_rows, weights("markov_in", {40, 2})}, "but no 'markov_out'"},
      {{two_rows, weights("markov_in", {40, 2}), weights("markov_out", {39, 2})}, "at least 40"},
      {{two_rows, weights("markov_in", {40, 2}), weights("markov_out", {40, 3})}, "has rank 3"},
      {{two_rows, weights("markov_in", {40, 0}), weights("markov_out", {40, 0})}, "1 to 1024"},
  };
  for (const auto& file : files) EXPECT_TRUE(refuses([&] { read(file.first); }, file.second));
}

}  // namespace
}  // namespace lockstep::test
