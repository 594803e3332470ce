#include "rig/placement.hpp"

#include "tests/support/expect.hpp"

namespace lockstep::test {
namespace {

GpuCensus sees(std::string_view letters) {
  GpuCensus census{.why_none = "none"};
  for (const char letter : letters) census.gpus.push_back({std::string(1, letter), "A GPU"});
  return GpuCensus::from_text(census.to_text());
}

std::string placed(std::string_view first, std::string_view second) {
  std::string uuids;
  for (const Gpu& gpu : place_ranks({}, {sees(first), sees(second)}).gpus) uuids += gpu.uuid;
  return uuids;
}

TEST(Placement, GivesEachRankAGpuOfItsOwnWhereItCan) {
  EXPECT_EQ(placed("abc", "abc"), "ab");
  EXPECT_EQ(placed("a", "b"), "ab");
  EXPECT_EQ(placed("ab", "a"), "ba");
  EXPECT_EQ(placed("a", "a"), "aa");
}

TEST(Placement, FallsBackToTheHostOnlyIfThatIsAllowed) {
  const std::array one_lacks{sees("a"), sees("")};
  EXPECT_EQ(place_ranks({}, one_lacks).why_host, "none (on rank 1)");
  for (const RunOptions& options :
       {RunOptions{.backend = BackendKind::cuda}, RunOptions{.links = {LinkKind::nccl}},
        RunOptions{.mps = MpsUse::on}}) {
    EXPECT_TRUE(
        refuses([&] { place_ranks(options, one_lacks); }, "needs a GPU", ExitCode::unsupported));
  }
}

TEST(Placement, TakesTheMpiLinkToMeanTheHost) {
  EXPECT_EQ(place_ranks({.links = {LinkKind::mpi}}, {sees("a"), sees("a")}).backend,
            BackendKind::host);
  EXPECT_TRUE(refuses([] { may_use_gpu({.links = {LinkKind::mpi, LinkKind::nccl}}); }, "drop one"));
}

}  // namespace
}  // namespace lockstep::test
