#include <gtest/gtest.h>

#include "tests/support/cases.hpp"

namespace lockstep::test {
namespace {

TEST(Oracle, GivesTheKnownAnswers) {
  for (const std::string& name : vector_names()) {
    SCOPED_TRACE(name);
    expect_same_picks(saved_picks(vector_answer(name)), oracle_picks(vector_case(name)));
  }
}

}  // namespace
}  // namespace lockstep::test
