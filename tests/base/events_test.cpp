#include "lockstep/events.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "base/events/event_file.hpp"
#include "base/events/quick_clock.hpp"
#include "base/file.hpp"
#include "base/json.hpp"
#include "tests/support/expect.hpp"
#include "tests/support/files.hpp"

namespace lockstep::test {
namespace {

class Events : public testing::Test {
 protected:
  void TearDown() override { lockstep_events_stop(nullptr); }

  void start(const char* stage = "decode", const char* run_id = "a", std::size_t part_bytes = 0) {
    const lockstep_events_options options{
        LOCKSTEP_ABI_VERSION, stage, 1, folder_.path().c_str(), run_id, 1 << 16, -1, part_bytes};
    ASSERT_EQ(lockstep_events_start(&options), nullptr);
  }

  /// Of all files, without the recorder's `started`.
  [[nodiscard]] std::vector<Json> lines() const {
    std::vector<Json> all;
    for (const auto& file : event_files_in(folder_.path())) {
      if (file.extension() != ".jsonl") continue;
      for_each_line(read_file(file), [&all](std::string_view line) {
        if (Json json = Json::parse(line); json["event"] != "started") all.push_back(json);
      });
    }
    return all;
  }

  /// The events that are there, and those that the files say are not.
  [[nodiscard]] std::pair<int, int> kept_and_dropped() const {
    std::pair counts{0, 0};
    for (const Json& line : lines()) {
      const bool is_loss = line["event"] == "dropped";
      (is_loss ? counts.second : counts.first) +=
          is_loss ? line["metadata"]["count"].get<int>() : 1;
    }
    return counts;
  }

  static int exit_status_of(const auto& child) {
    const pid_t pid = ::fork();
    if (pid == 0) std::_Exit(child());
    int status = 0;
    ::waitpid(pid, &status, 0);
    return status;
  }

  TempFolder folder_;
};

TEST_F(Events, ALineHasEveryFieldAndUsersTextStaysText) {
  start();
  const lockstep_tensor tensor{"x", LOCKSTEP_MATCH, LOCKSTEP_BF16, &folder_, 2, {4, 5}};
  events::emit("a\"\n\xFF", "r\\7",
               {{"n", -3},
                {"x", 0.5},
                {"nan", std::nan("")},
                {"list", "[1,\n2]", LOCKSTEP_FIELD_JSON},
                {"bad", "[1,", LOCKSTEP_FIELD_JSON},
                {"huge", std::string(20'000, 'x')},
                {"logits", tensor, 1}});
  EXPECT_TRUE(lines().empty());
  lockstep_events_flush();
  Json line = lines().at(0);
  EXPECT_NEAR(line["time_ns"].get<double>(), static_cast<double>(lockstep_events_now()), 1e11);
  line.erase("time_ns");
  Json expected = Json::parse(R"({"schema":"lockstep.events/1","run_id":"a","request_id":"r\\7",
      "stage":"decode","event":"a\"\n\ufffd","mark":"INSTANT","rank":1,"pid":0,"thread":0,
      "metadata":{"n":-3,"x":0.5,"nan":"nan","list":[1,2],"bad":"[1,",
      "logits":{"shape":[4,5],"dtype":"bfloat16","device":"cuda:1"},"fields_left_out":1}})");
  expected["pid"] = expected["thread"] = ::getpid();
  EXPECT_EQ(line, expected);
}

TEST_F(Events, APhaseEndsOrFailsAndAStageIsItsThreadsAlone) {
  start();
  {
    const events::Stage stage("inner");
    const events::Phase phase("good", "r");
    std::thread([] { events::emit_span("other", "r", 5, 12); }).join();
  }
  const auto failing = [] {
    const events::Phase phase("bad", "r");
    throw std::runtime_error("");
  };
  EXPECT_THROW(failing(), std::runtime_error);
  lockstep_events_flush();
  const auto all = lines();
  std::string story;
  for (const Json& line : all) {
    for (const char* key : {"stage", "event", "mark"}) story += line[key].get<std::string>() + ' ';
  }
  EXPECT_EQ(story,
            "inner good BEGIN decode other SPAN inner good END decode bad BEGIN decode bad FAIL ");
  EXPECT_EQ(all[1]["time_ns"], 5);
  EXPECT_EQ(all[1]["elapsed_ns"], 7);
  EXPECT_EQ(all[2]["elapsed_ns"],
            all[2]["time_ns"].get<std::int64_t>() - all[0]["time_ns"].get<std::int64_t>());
}

TEST_F(Events, StagesShareTheFileAndANewRunRotatesIt) {
  const std::string name = "events_decode_" + std::to_string(::getpid());
  events::emit("before", "");
  start();
  start("other");
  events::emit("first", "");
  EXPECT_EQ(lockstep_events_stop("b"), 0);
  EXPECT_EQ(lockstep_events_stop("a"), 1);
  events::emit("between", "");
  start();
  events::emit("second", "");
  start("decode", "b");
  events::emit("third", "");
  EXPECT_EQ(lockstep_events_stop(nullptr), 1);
  EXPECT_EQ(event_files_in(folder_.path()),
            (std::vector{folder_ / (name + ".1.jsonl"), folder_ / (name + ".jsonl")}));
  std::string story;
  for (const Json& line : lines())
    story += line["run_id"].get<std::string>() + ':' + line["event"].get<std::string>() + ' ';
  EXPECT_EQ(story, "a:first a:second b:third ");
}

TEST_F(Events, AFullBufferKeepsTheNewestAndCountsTheRest) {
  start();
  lockstep_events_flush();
  const std::uint64_t before = lockstep_events_dropped();
  for (int count = 0; count < 5000; ++count) events::emit("tick", "", {{"n", count}});
  lockstep_events_flush();
  const auto [kept, dropped] = kept_and_dropped();
  EXPECT_GT(kept, 500);
  EXPECT_EQ(kept + dropped, 5000);
  EXPECT_EQ(lockstep_events_dropped() - before, dropped);
  EXPECT_EQ(lines().at(kept - 1)["metadata"]["n"], 4999);
}

TEST_F(Events, ThreadsThatRaceAFlushLoseNothingUncounted) {
  start();
  lockstep_events_flush();
  std::atomic<int> running = 3;
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&running] {
      for (int count = 0; count < 3000; ++count)
        events::emit("tick", std::string(count % 40, 'r').c_str(), {{"n", count}});
      --running;
    });
  }
  while (running > 0) lockstep_events_flush();
  lockstep_events_flush();
  const auto [kept, dropped] = kept_and_dropped();
  EXPECT_EQ(kept + dropped, 9000);
  for (const Json& line : lines()) {
    if (line["event"] != "tick") continue;
    ASSERT_EQ(line["request_id"], std::string(line["metadata"]["n"].get<int>() % 40, 'r'));
  }
}

TEST_F(Events, AThreadMayEmitThroughAnyStartOrStop) {
  std::jthread emitter([](const std::stop_token& stop) {
    while (!stop.stop_requested()) events::emit("tick", "");
  });
  for (int run = 0; run < 20; ++run) {
    start();
    EXPECT_EQ(lockstep_events_stop("a"), 1);
  }
}

TEST_F(Events, TextIsReadToTheEndOfItsPageAndALongNameIsCut) {
  start();
  auto* pages = static_cast<char*>(
      ::mmap(nullptr, 2 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  char* const end = pages + (1 << 16);
  ::munmap(end, 1 << 16);
  std::fill(pages, end - 1, 'x');
  const std::vector<std::size_t> lengths{0, 1, 7, 8, 9, 1023, 1024, 1025, 5000};
  for (const std::size_t length : lengths) events::emit(end - 1 - length, "", {{"n", 1}});
  ::munmap(pages, 1 << 16);
  lockstep_events_flush();
  const auto all = lines();
  for (std::size_t index = 0; index < lengths.size(); ++index) {
    EXPECT_EQ(all.at(index)["event"], std::string(std::min(lengths[index], 1024UL), 'x'));
    EXPECT_EQ(all.at(index)["metadata"]["n"], 1);
  }
}

TEST_F(Events, AKilledProcessLosesNoneAndRepeatsNone) {
  const int status = exit_status_of([this] {
    start();
    events::emit("flushed", "");
    lockstep_events_flush();
    const events::Phase phase("hung", "r");
    // As if it had been killed in the middle of a flush.
    LineFile(event_files_in(folder_.path()).at(1)).append(R"({"schema":"lock)");
    return std::raise(SIGKILL);
  });
  ASSERT_EQ(WTERMSIG(status), SIGKILL);
  salvage_events(folder_.path());
  EXPECT_EQ(event_files_in(folder_.path()).size(), 1);
  ASSERT_EQ(lines().size(), 2);
  EXPECT_EQ(lines()[1]["event"], "hung");
}

TEST_F(Events, ALivingProcessKeepsItsBufferAndAForkedChildLeavesItAlone) {
  start();
  events::emit("parent", "");
  EXPECT_EQ(exit_status_of([this] {
              events::emit("child", "");
              salvage_events(folder_.path());
              return lockstep_events_stop(nullptr);
            }),
            0);
  EXPECT_EQ(event_files_in(folder_.path()).size(), 2);
  lockstep_events_flush();
  EXPECT_EQ(kept_and_dropped(), std::pair(1, 0));
}

TEST_F(Events, AFullDiskTearsNoLineAndIsToldOnceThereIsRoom) {
  const int status = exit_status_of([this] {
    start();
    lockstep_events_flush();
    rlimit limit{1000, RLIM_INFINITY};
    ::setrlimit(RLIMIT_FSIZE, &limit);
    for (int count = 0; count < 50; ++count) events::emit("tick", "");
    lockstep_events_flush();
    limit.rlim_cur = RLIM_INFINITY;
    ::setrlimit(RLIMIT_FSIZE, &limit);
    return lockstep_events_stop(nullptr) - 1;
  });
  EXPECT_EQ(status, 0);
  EXPECT_EQ(kept_and_dropped(), std::pair(0, 50));
}

TEST_F(Events, ALongRunKeepsItsFirstAndLastParts) {
  start("decode", "a", 4000);
  for (int count = 0; count < 500; ++count) {
    events::emit("tick", "", {{"n", count}});
    lockstep_events_flush();
  }
  lockstep_events_stop(nullptr);
  EXPECT_EQ(event_files_in(folder_.path()).size(), 3);
  const auto [kept, dropped] = kept_and_dropped();
  EXPECT_EQ(kept + dropped, 500);
  EXPECT_EQ(lines().front()["metadata"]["n"], 0);
  EXPECT_EQ(
      std::ranges::count(lines(), Json{{"n", 499}}, [](auto line) { return line["metadata"]; }), 1);
}

TEST_F(Events, AFolderThatCanNotBeUsedIsAMessageAndNoMore) {
  start();
  const lockstep_events_options options{LOCKSTEP_ABI_VERSION, "decode", 0, "/dev/null/x"};
  EXPECT_STREQ(lockstep_events_start(&options), "cannot use /dev/null/x: Not a directory");
  EXPECT_EQ(lockstep_events_stop("a"), 1);
}

TEST(EventBuffer, SaysWhyItCannotBeOpened) {
  const TempFolder folder;
  EXPECT_TRUE(refuses([&] { return EventBuffer(folder / "absent.buffer"); }, "No such file"));
}

TEST(QuickClock, KeepsToTheSystemsClockAndNeverGoesBack) {
  QuickClock clock;
  std::int64_t last = 0;
  for (int reading = 0; reading < 200'000; ++reading) {
    const std::int64_t before = unix_nanoseconds();
    const std::int64_t time = clock.now();
    ASSERT_LT(time - unix_nanoseconds(), 2000);
    ASSERT_LT(before - time, 2000);
    ASSERT_GE(time, std::exchange(last, time));
  }
}

TEST(WordRing, WaitsForALivingWriterAndSkipsADeadOne) {
  WordRing::Ticket head = ~WordRing::Ticket{0} - 5;  // Both of its counts are about to wrap.
  WordRing::Ticket cursor = head;
  std::vector<std::uint64_t> words(64);
  const WordRing ring(head, words);
  for (const std::uint64_t word : {11, 22, 33}) ring.push(std::vector{word, word});
  *std::ranges::find(words, 22) = 0;
  std::vector<std::uint64_t> seen;
  const auto see = [&seen](WordRing::Record record) { seen.push_back(record[0]); };
  EXPECT_EQ(ring.read(cursor, WordRing::Writers::living, see), 0);
  EXPECT_EQ(seen, std::vector<std::uint64_t>{11});
  EXPECT_EQ(ring.read(cursor, WordRing::Writers::gone, see), 1);
  EXPECT_EQ(seen, (std::vector<std::uint64_t>{11, 33}));
}

}  // namespace
}  // namespace lockstep::test
