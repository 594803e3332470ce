// What must hold for every parser. tests/sanitize runs the fuzzer over the same table.

#include <gtest/gtest.h>

#include "tests/fuzz/mutator.hpp"
#include "tests/fuzz/reading_room.hpp"
#include "tests/support/files.hpp"

namespace lockstep::test {
namespace {

std::string with_line_endings(const std::string& text, std::string_view ending) {
  std::string changed;
  for (const char& letter : text) changed += letter == '\n' ? ending : std::string_view(&letter, 1);
  return changed;
}

TEST(EveryParser, ReadsItsSamplesWithAnyLineEndingsAndAByteOrderMark) {
  for (const Parser& parser : all_parsers()) {
    const TempFolder folder;
    const ReadingRoom room(parser, folder.path());
    for (const std::string& text : parser.samples) {
      const auto clean = room.read(text);
      EXPECT_TRUE(clean) << parser.name;
      if (!parser.is_text) continue;
      EXPECT_EQ(room.read("\xEF\xBB\xBF" + text), clean) << parser.name;
      EXPECT_EQ(room.read(text.substr(0, text.rfind('\n'))), clean) << parser.name;
      for (const char* ending : {"\r\n", "\r", "\n\n", "\r\n\r\n"})
        EXPECT_EQ(room.read(with_line_endings(text, ending)), clean) << parser.name;
    }
  }
}

TEST(EveryParser, OfTextRefusesUtf16) {
  for (const Parser& parser : all_parsers()) {
    if (!parser.is_text) continue;
    const TempFolder folder;
    std::string wide = "\xFF\xFE";
    for (const char letter : parser.samples.front()) wide += {letter, '\0'};
    EXPECT_FALSE(ReadingRoom(parser, folder.path()).read(wide)) << parser.name;
  }
}

class DamagedInput : public testing::TestWithParam<Parser> {};

TEST_P(DamagedInput, IsReadOrRefused) {
  const Parser& parser = GetParam();
  const TempFolder folder;
  const ReadingRoom room(parser, folder.path());
  const auto clean = room.read(parser.samples.front());
  Mutator mutator(1);
  int noticed = 0;
  for (int index = 0; index < 300; ++index) {
    const std::string bytes = mutator.next(parser, parser.samples);
    ASSERT_NO_THROW(noticed += room.read(bytes) == clean ? 0 : 1) << testing::PrintToString(bytes);
  }
  EXPECT_GT(noticed, 30) << "the changes do not reach the parser";
  EXPECT_EQ(room.read(parser.samples.front()), clean) << "a bad input left something behind";
}

INSTANTIATE_TEST_SUITE_P(Of, DamagedInput, testing::ValuesIn(all_parsers()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace lockstep::test
