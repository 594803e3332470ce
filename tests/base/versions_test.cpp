#include "base/versions.hpp"

#include <gtest/gtest.h>

#include "tests/support/expect.hpp"

namespace lockstep::test {
namespace {

TEST(Schema, IsKnownFromItsFirstVersionToTheNewest) {
  for (const char* found : {"lockstep.a/1", "lockstep.a/2"})
    EXPECT_TRUE(is_known_schema(found, "lockstep.a/", 2)) << found;
  for (const char* found : {"", "lockstep.b/1", "lockstep.b/3", "lockstep.a/", "lockstep.a/0",
                            "lockstep.a/-1", "lockstep.a/1x", "lockstep.a/3.1"}) {
    EXPECT_FALSE(is_known_schema(found, "lockstep.a/", 2)) << found;
  }
}

TEST(Schema, OfALaterVersionIsRefusedWithItsFile) {
  EXPECT_TRUE(
      refuses([] { return is_known_schema("lockstep.a/10", "lockstep.a/", 2, "a.json"); },
              "a.json: lockstep.a/10 needs a newer Lockstep; this one reads up to version 2"));
}

}  // namespace
}  // namespace lockstep::test
