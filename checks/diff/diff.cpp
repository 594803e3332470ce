#include "checks/diff/diff.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <list>

#include "base/error.hpp"
#include "base/escape.hpp"
#include "checks/diff/step.hpp"
#include "checks/judge.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

/// Flags and counters are small, and go to the judge whole.
Watch state_watch(const DumpedTensors& tensors, Role role) {
  constexpr std::size_t kMaxStateBytes = std::size_t{512} << 20;
  const StoredTensor& form = tensors.front()->form();
  Watch watch{form.spec, role};
  if (form.content != Content::numbers || watch.spec.bytes() > kMaxStateBytes / tensors.size()) {
    throw UsageError(escape_terminal(fmt::format("'{}' is {}, and can't have the role {}",
                                                 watch.spec.name, form.describe(), name_of(role))));
  }
  watch.require_sound();
  return watch;
}

/// Goes through the dumps step by step, and keeps account of what it has compared.
class Differ {
 public:
  Differ(const DiffOptions& options, bool is_bundle)
      : options_(&options), roles_(options.roles, is_bundle) {}

  /// Those of its files that are to be compared.
  DumpFiles list(const fs::path& path, const BesideDumps& beside) {
    DumpFiles files = files_of_dump(path);
    std::erase_if(files, [&](const DumpFile& file) { return beside.is_own_output(file.path); });
    if (files.empty()) throw UsageError(fmt::format("{} has no files", path.string()));
    std::erase_if(files, [&](const DumpFile& file) {
      if (std::ranges::count(beside.rings, file.path) > 0) return true;
      if (file.path == path || !roles_.leaves_out(file)) return false;
      left_out_.insert(file.name);
      return true;
    });
    return files;
  }

  void compare_folders(const std::vector<DumpFiles>& by_rank) {
    are_folders_ = true;
    require_separate_files(by_rank);
    const std::vector<FileGroup> groups = group_files(by_rank);
    const auto is_whole = [](const FileGroup& group) {
      return std::ranges::none_of(group.by_rank, &DumpFiles::empty);
    };
    const auto is_gap = [&](const FileGroup& group) { return group.step && !is_whole(group); };
    if (const auto gap = std::ranges::find_if(groups, is_gap); gap != groups.end()) {
      add_missing_steps(gap->step.value_or(0), std::ranges::count_if(groups, is_gap),
                        by_rank.size(), [&gap](int rank) { return !gap->by_rank[rank].empty(); });
    }
    for (const FileGroup& group : groups) {
      if (is_whole(group) && !compare_group(group)) break;
      if (!is_whole(group) && !group.step) add_missing_files(group.by_rank);
    }
  }

  void compare_files(std::vector<DumpFiles> by_rank) {
    for (DumpFiles& files : by_rank) files.front().label = label_of_lone_file(files.front().name);
    if (!options_->stacked) {
      compare_group({0, by_rank});
      return;
    }
    OpenedStep rest = open(by_rank);
    OpenedStep stacks;
    const std::vector<std::int64_t> lengths = take_stacks(rest, stacks);
    const std::int64_t shortest = std::ranges::min(lengths);
    if (const std::int64_t count = std::ranges::max(lengths) - shortest; count > 0) {
      add_missing_steps(shortest, count, lengths.size(),
                        [&](int rank) { return lengths[rank] > shortest; });
    }
    for (std::int64_t step = 0; step < shortest; ++step) {
      ++report_.steps_checked;
      if (!add(compare_step(step, stacks))) return;
    }
    add(compare_step(std::nullopt, rest));
  }

  /// Files that lie beside rings, where some rank has none.
  void leave_uncompared(const DumpFiles& files) {
    for (const DumpFile& file : files) {
      report_.uncompared.push_back(fmt::format(
          "{} is no ring, and there is nothing to compare it with; give each rank's files in a "
          "folder of its own, or leave it out with --role '{}=ignore'",
          file.path.string(), file.name));
    }
  }

  DiffReport finish(bool expects_tensors) {
    const bool has_content = has_numbers_ || (has_other_bytes_ && !has_tensors_) ||
                             (has_copied_bytes_ && !has_dump_files_);
    if (has_content) report_.steps_checked = std::max<std::int64_t>(report_.steps_checked, 1);
    if (report_.findings.empty() && report_.uncompared.empty()) {
      require_roles_applied();
      if (expects_tensors && !has_content)
        throw UsageError("there is no tensor to compare, or all are empty or left out");
    }
    if (!as_bytes_.empty())
      report_.notes.push_back("compared as bytes, not as numbers: " +
                              some_of({as_bytes_.begin(), as_bytes_.end()}));
    if (!left_out_.empty())
      report_.gaps.push_back(some_of({left_out_.begin(), left_out_.end()}) + " (left out)");
    for (std::string& reason : report_.uncompared) reason = escape_terminal(reason);
    std::ranges::stable_sort(report_.findings, {}, [](const Finding& finding) {
      return std::pair(!finding.round, finding.round);
    });
    return std::move(report_);
  }

 private:
  OpenedStep open(const std::vector<DumpFiles>& by_rank) {
    OpenedStep opened = open_step(by_rank);
    // Beside a dump that is empty or left out, a log with the same bytes proves nothing.
    const auto is_empty = [](const DumpFile* file) { return fs::file_size(file->path) == 0; };
    if (opened.has_read_any || std::ranges::any_of(opened.copied, is_empty)) has_dump_files_ = true;
    for (const DumpFile* file : opened.copied) {
      has_unread_files_ = true;
      report_.checks_run.insert(Check::equal);
      as_bytes_.insert(file->name);
      if (!is_empty(file)) has_copied_bytes_ = true;
    }
    for (const auto& [file, reason, ranks] : opened.unread) {
      report_.uncompared.push_back(fmt::format(
          "{}. Its bytes are on only {} of the {} ranks, so it was not compared{}", reason, ranks,
          by_rank.size(),
          are_folders_ ? fmt::format("; --role '{}=ignore' leaves it out", file->name) : ""));
    }
    return opened;
  }

  /// False if it fails.
  bool compare_group(const FileGroup& group) {
    OpenedStep opened = open(group.by_rank);
    Findings findings = compare_step(group.step, opened);
    if (group.step && opened.unread.empty()) ++report_.steps_checked;
    if (const DumpFiles& files = group.by_rank.front(); !group.step && files.size() == 1) {
      for (Finding& finding : findings) finding.message += " (in " + files.front().name + ')';
    }
    return add(findings);
  }

  /// Earliest first. Without a `step` a counter need only match.
  Findings compare_step(std::optional<std::int64_t> step, OpenedStep& opened) {
    const std::size_t ranks = opened.by_rank.size();
    std::map<std::string, std::pair<Role, DumpedTensors>> by_name;
    for (std::size_t rank = 0; rank < ranks; ++rank) {
      for (auto& [name, tensor] : opened.by_rank[rank]) {
        const Role role = roles_.of(tensor, opened.by_rank[rank]);
        by_name.try_emplace(name, role, DumpedTensors(ranks)).first->second.second[rank] = &tensor;
      }
    }
    Findings findings;
    std::vector<Watch> state;
    for (const auto& [name, named] : by_name) {
      const Role role = named.first;
      const DumpedTensors& tensors = named.second;
      if (role == Role::note) {
        left_out_.insert(name);
      } else if (std::ranges::count(tensors, nullptr) > 0) {
        if (!opened.unread.empty()) continue;  // It may be in one of those.
        const auto is_on_rank = [&tensors](int rank) { return tensors[rank] != nullptr; };
        findings.push_back(find_missing("the tensor '" + name + "'", ranks, is_on_rank));
        findings.back().tensor = name;
      } else if ((role == Role::zero || (role == Role::advance && step)) &&
                 tensors.front()->spec().count() > 0 && have_same_form(tensors)) {
        state.push_back(state_watch(tensors, role));
      } else if (auto finding = compare_tensors(tensors)) {
        findings.push_back(*finding);
      }
    }
    if (!state.empty()) {
      std::ranges::copy(hand_to_judge(step.value_or(0), Layout(state), opened.by_rank),
                        std::back_inserter(findings));
    }
    for (Finding& finding : findings) finding.round = step;
    std::ranges::stable_sort(findings, is_earlier);
    return findings;
  }

  std::optional<Finding> compare_tensors(const DumpedTensors& tensors) {
    const StoredTensor& form = tensors.front()->form();
    const bool is_numbers = form.content == Content::numbers;
    report_.checks_run.insert(Check::equal);
    has_tensors_ |= is_numbers;
    if (!is_numbers) as_bytes_.insert(form.spec.name);
    if (form.spec.count() > 0) (is_numbers ? has_numbers_ : has_other_bytes_) = true;

    auto finding = find_difference(tensors);
    const auto is_alike = [&form](auto* one) { return one->form().describe() == form.describe(); };
    if (!finding || form.content != Content::opaque || !std::ranges::all_of(tensors, is_alike))
      return finding;
    report_.uncompared.push_back(fmt::format(
        "{0}: '{1}' is {2}, which is not read, and its bytes are not the same on every rank; save "
        "it as plain numbers or text, or leave it out with --role '{1}=ignore'",
        tensors[finding->rank.value_or(0)]->path().string(), form.spec.name, form.describe()));
    return std::nullopt;
  }

  Findings hand_to_judge(std::int64_t step, const Layout& layout, std::vector<Step>& by_rank) {
    std::list<std::vector<std::byte>> slots;
    Snapshots ranks;
    for (Step& tensors : by_rank)
      ranks.push_back({&layout, slots.emplace_back(read_record(tensors, layout, step))});
    Findings findings = judge_.judge({step, {{ranks}}});
    report_.checks_run.insert(judge_.checks_run().begin(), judge_.checks_run().end());
    has_tensors_ = has_numbers_ = true;
    return findings;
  }

  /// Moves the tensors that have an axis of steps on every rank. Returns each rank's steps.
  std::vector<std::int64_t> take_stacks(OpenedStep& from, OpenedStep& to) {
    std::map<std::string, Role> stacks;
    for (const auto& named : from.by_rank.front()) {
      const auto has_stack = [&name = named.first](const Step& tensors) {
        return tensors.contains(name) && tensors.at(name).can_unstack();
      };
      if (std::ranges::all_of(from.by_rank, has_stack))
        stacks[named.first] = roles_.of(named.second, from.by_rank.front());
    }
    std::vector<std::int64_t> steps;
    for (Step& tensors : from.by_rank) {
      Step& moved = to.by_rank.emplace_back();
      std::set<std::int64_t> lengths;
      for (const auto& [name, role] : stacks) {
        DumpedTensor& tensor = moved.insert(tensors.extract(name)).position->second;
        if (role != Role::note) lengths.insert(tensor.unstack());
      }
      if (lengths.size() > 1) {
        throw UsageError(
            fmt::format("{}: with --stacked all tensors need the same first axis, not {}",
                        moved.begin()->second.path().string(), fmt::join(lengths, " and ")));
      }
      steps.push_back(lengths.empty() ? 0 : *lengths.begin());
    }
    return steps;
  }

  void add_missing_steps(std::int64_t first, std::int64_t count, std::size_t ranks,
                         const std::function<bool(int)>& has_first) {
    Finding finding = find_missing(fmt::format("step {}", first), ranks, has_first);
    finding.round = first;
    if (count > 1) finding.message += fmt::format("; {} steps are not on every rank", count);
    add({finding});
  }

  void add_missing_files(const std::vector<DumpFiles>& by_rank) {
    std::map<std::string, std::map<int, std::string>> names_by_label;
    for (int rank = 0; rank < std::ssize(by_rank); ++rank) {
      for (const DumpFile& file : by_rank[rank]) names_by_label[file.label][rank] = file.name;
    }
    for (const auto& [label, names] : names_by_label) {
      add({find_missing("the file '" + names.begin()->second + "'", by_rank.size(),
                        [&names = names](int rank) { return names.contains(rank); })});
    }
  }

  /// False if there are any.
  bool add(const Findings& findings) {
    report_.findings.insert(report_.findings.end(), findings.begin(), findings.end());
    return findings.empty();
  }

  void require_roles_applied() const {
    for (const auto& [name, role] : roles_.unused()) {
      if (role == Role::note && has_unread_files_) continue;  // It may be in one of those.
      throw UsageError(fmt::format("--role names '{}', which no rank has", name));
    }
    for (const auto& [name, role] : options_->roles) {
      if (role != Role::advance || report_.checks_run.contains(Check::advance)) continue;
      throw UsageError(fmt::format(
          "'{}' is to advance, but is in no two steps; give more steps, or the role match", name));
    }
  }

  const DiffOptions* options_;
  DumpRoles roles_;
  Judge judge_;
  DiffReport report_;
  std::set<std::string> as_bytes_;  ///< The names of what is no numbers.
  std::set<std::string> left_out_;
  bool has_tensors_ = false;  ///< Of numbers, even empty ones.
  bool has_numbers_ = false;
  bool has_other_bytes_ = false;
  bool are_folders_ = false;
  bool has_unread_files_ = false;
  bool has_copied_bytes_ = false;
  bool has_dump_files_ = false;
};

void require_separate_paths(const std::vector<fs::path>& paths) {
  for (const fs::path& path : paths) {
    if (std::error_code ignored; !fs::exists(path, ignored))
      throw UsageError(fmt::format("there is no file or folder {}", path.string()));
    for (const fs::path& earlier : std::span(paths.data(), &path)) {
      if (!fs::equivalent(earlier, path)) continue;
      throw UsageError(fmt::format("{} and {} are the same, so nothing could differ between them",
                                   earlier.string(), path.string()));
    }
  }
}

}  // namespace

DiffReport diff_dumps(const std::vector<fs::path>& paths, const DiffOptions& options,
                      const BesideDumps& beside) {
  require_separate_paths(paths);
  const bool has_rings = !beside.rings.empty();
  const auto folders =
      std::ranges::count_if(paths, [](auto& path) { return fs::is_directory(path); });
  if (!has_rings && paths.size() == 1)
    throw UsageError("diff needs the dumps of two ranks or more, or a folder of a probe's rings");
  if (!has_rings && folders > 0 && folders < std::ssize(paths))
    throw UsageError("give only files, or only folders");
  if (options.stacked && (folders > 0 || has_rings))
    throw UsageError("--stacked is for a file of tensors from each rank");

  Differ differ(options, beside.has_bundle);
  std::vector<DumpFiles> by_rank(paths.size());
  std::ranges::transform(paths, by_rank.begin(),
                         [&](auto& path) { return differ.list(path, beside); });
  if (has_rings && (paths.size() == 1 || std::ranges::any_of(by_rank, &DumpFiles::empty))) {
    for (const DumpFiles& files : by_rank) differ.leave_uncompared(files);
  } else if (folders > 0) {
    differ.compare_folders(by_rank);
  } else {
    differ.compare_files(by_rank);
  }
  return differ.finish(/*expects_tensors=*/!has_rings);
}

}  // namespace lockstep
