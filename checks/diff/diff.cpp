#include "checks/diff/diff.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "checks/diff/difference.hpp"
#include "checks/diff/step.hpp"
#include "checks/flags.hpp"
#include "checks/history.hpp"
#include "checks/judge.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kPieceBytes = 1 << 20;
constexpr std::size_t kMaxStateBytes = std::size_t{256} << 20;

class Differ {
 public:
  explicit Differ(const DiffOptions& options) : options_(&options) {}

  [[nodiscard]] Step open(const std::vector<DumpFile>& files) {
    return open_step(files, [this](const std::string& name) {
      names_seen_.insert(name);
      return role_of(name, DType::i64) != Role::note;
    });
  }

  /// False if the step fails.
  bool compare(std::int64_t round, std::array<Step, 2>& steps) {
    Findings findings;
    std::vector<Watch> state;
    for (int rank = 0; rank < 2; ++rank) {
      for (auto& [name, tensor] : steps.at(rank)) {
        const auto other = steps.at(1 - rank).find(name);
        if (other == steps.at(1 - rank).end()) {
          findings.push_back(
              mismatch(name, fmt::format("the tensor '{}' is missing on rank {}", name, 1 - rank)));
        } else if (rank == 0) {
          compare_tensors(tensor, other->second, state, findings);
        }
      }
    }
    if (!state.empty()) compare_state(round, state, steps, findings);
    for (Finding& finding : findings) finding.round = round;
    std::ranges::stable_sort(findings, is_earlier);
    report_.findings.insert(report_.findings.end(), findings.begin(), findings.end());
    if (!steps[0].empty()) ++report_.steps_checked;
    return findings.empty();
  }

  void note_missing(std::int64_t round, int rank, std::int64_t count) {
    report_.findings.push_back(
        {.check = Check::equal,
         .message = fmt::format(
             "step {} is missing on rank {}{}", round, rank,
             count > 1 ? fmt::format(", which lacks {} of the other's steps", count) : ""),
         .round = round});
  }

  DiffReport finish(std::vector<std::string> gaps) {
    report_.gaps = std::move(gaps);
    for (const auto& [name, role] : options_->roles) {
      if (names_seen_.contains(name) || !report_.findings.empty()) continue;
      throw UsageError(fmt::format("--role names '{}', which neither side has", name));
    }
    if (report_.steps_checked == 0 && report_.findings.empty())
      throw UsageError("there is no tensor to compare");
    std::ranges::stable_sort(report_.findings, {}, &Finding::round);
    return std::move(report_);
  }

 private:
  [[nodiscard]] Role role_of(const std::string& name, DType type) const {
    if (const auto given = options_->roles.find(name); given != options_->roles.end())
      return given->second;
    const std::string_view last = std::string_view(name).substr(name.find_last_of("/.") + 1);
    if (last == "error" || check_of_flag(last) != Check::error) return Role::zero;
    if (last == "epoch" && is_integer(type)) return Role::advance;
    return last == "stall" ? Role::note : Role::match;
  }

  static Finding mismatch(const std::string& name, std::string message) {
    return {.check = Check::equal, .message = std::move(message), .tensor = name};
  }

  /// Those whose role is more than to match go to `state`, unread.
  void compare_tensors(DumpedTensor& left, DumpedTensor& right, std::vector<Watch>& state,
                       Findings& findings) {
    const TensorSpec& spec = left.spec();
    if (spec.type != right.spec().type || spec.shape != right.spec().shape) {
      return findings.push_back(
          mismatch(spec.name, fmt::format("'{}' is {} on rank 0 and {} on rank 1", spec.name,
                                          spec.describe(), right.spec().describe())));
    }
    if (const Watch watch{spec, role_of(spec.name, spec.type)};
        watch.role != Role::match && spec.count() > 0) {
      watch.require_sound();
      if (spec.bytes() > kMaxStateBytes)
        throw UsageError(fmt::format("'{}' is too large for its role", spec.name));
      return state.push_back(watch);
    }
    Difference difference(spec);
    for (std::size_t done = 0; done < spec.bytes(); done += kPieceBytes) {
      const std::size_t bytes = std::min(kPieceBytes, spec.bytes() - done);
      const std::array pieces{std::span(pieces_[0]).first(bytes),
                              std::span(pieces_[1]).first(bytes)};
      left.read(pieces[0]);
      right.read(pieces[1]);
      difference.add(pieces[0], pieces[1]);
    }
    if (!options_->stacked) {
      left.finish();
      right.finish();
    }
    report_.checks_run.insert(Check::equal);
    if (auto finding = difference.finding()) findings.push_back(*finding);
  }

  /// Flags and counters are small, and are judged as a probe's records are.
  void compare_state(std::int64_t round, const std::vector<Watch>& state,
                     std::array<Step, 2>& steps, Findings& findings) {
    const Layout layout(state);
    std::array<std::vector<std::byte>, 2> slots;
    for (int rank = 0; rank < 2; ++rank) {
      auto& slot = slots.at(rank);
      const SlotHeader header{static_cast<std::uint64_t>(round) + 1, SlotHeader::kAllRows};
      slot.resize(layout.bytes());
      std::memcpy(slot.data(), &header, sizeof(header));
      for (const auto& [watch, offset] : layout.entries()) {
        steps.at(rank)
            .at(watch.spec.name)
            .read(std::span(slot).subspan(offset, watch.spec.bytes()));
      }
    }
    const SnapshotPair pair{{{&layout, slots[0]}, {&layout, slots[1]}}};
    for (const Finding& finding : judge_roles(pair)) findings.push_back(finding);
    if (auto finding = history_.check_advance(pair, round)) findings.push_back(*finding);
    history_.remember(pair);
    auto checks = checks_that_apply(pair[0], {.level = PromiseLevel::agree});
    if (report_.steps_checked == 0) checks.erase(Check::advance);
    report_.checks_run.merge(checks);
  }

  const DiffOptions* options_;
  DiffReport report_;
  History history_;
  std::set<std::string> names_seen_;
  std::array<std::vector<std::byte>, 2> pieces_{std::vector<std::byte>(kPieceBytes),
                                                std::vector<std::byte>(kPieceBytes)};
};

void diff_steps(Differ& differ, const std::array<Dump, 2>& dumps) {
  for (int rank = 0; rank < 2; ++rank) {
    const auto is_lacking = [&](const auto& step) { return !dumps.at(rank).contains(step.first); };
    const Dump& other = dumps.at(1 - rank);
    if (const auto count = std::ranges::count_if(other, is_lacking); count > 0) {
      differ.note_missing(std::ranges::find_if(other, is_lacking)->first, rank, count);
    }
  }
  for (const auto& [round, files] : dumps[0]) {
    if (!dumps[1].contains(round)) continue;
    std::array steps{differ.open(files), differ.open(dumps[1].at(round))};
    if (!differ.compare(round, steps)) return;
  }
}

std::int64_t unstack(Step& step, const fs::path& path) {
  std::set<std::int64_t> lengths;
  for (auto& [name, tensor] : step) {
    const bool is_empty = tensor.spec().count() == 0;
    const std::int64_t length = tensor.unstack();
    if (!is_empty) lengths.insert(length);
  }
  if (lengths.size() > 1) {
    throw UsageError(fmt::format("{}: with --stacked all tensors need the same first axis, not {}",
                                 path.string(), fmt::join(lengths, " and ")));
  }
  return lengths.empty() ? 0 : *lengths.begin();
}

void diff_stacks(Differ& differ, const std::array<Dump, 2>& dumps,
                 const std::array<fs::path, 2>& paths) {
  std::array steps{differ.open(dumps[0].at(0)), differ.open(dumps[1].at(0))};
  const std::array lengths{unstack(steps[0], paths[0]), unstack(steps[1], paths[1])};
  const auto [shorter, longer] = std::ranges::minmax(lengths);
  if (shorter < longer)
    differ.note_missing(shorter, lengths[0] == shorter ? 0 : 1, longer - shorter);
  for (std::int64_t round = 0; round < shorter && differ.compare(round, steps);) ++round;
}

}  // namespace

DiffReport diff_dumps(const std::array<fs::path, 2>& paths, const DiffOptions& options) {
  std::error_code ignored;
  for (const fs::path& path : paths) {
    if (!fs::exists(path, ignored))
      throw UsageError(fmt::format("there is no file or folder {}", path.string()));
  }
  if (fs::equivalent(paths[0], paths[1]))
    throw UsageError("both sides are the same, so nothing could differ");
  const bool are_folders = fs::is_directory(paths[0], ignored);
  if (are_folders != fs::is_directory(paths[1], ignored))
    throw UsageError("give two files, or two folders");
  if (are_folders && options.stacked) throw UsageError("--stacked is for two files");

  std::vector<std::string> gaps;
  std::array dumps{list_dump(paths[0], gaps), list_dump(paths[1], gaps)};
  if (!are_folders) {
    // A bare tensor is named by its label, and two files are to be compared whatever their names.
    std::string& left = dumps[0].at(0).front().label;
    std::string& right = dumps[1].at(0).front().label;
    if (left != right) left = right = "";
  }
  Differ differ(options);
  if (options.stacked) {
    diff_stacks(differ, dumps, paths);
  } else {
    diff_steps(differ, dumps);
  }
  return differ.finish(std::move(gaps));
}

}  // namespace lockstep
