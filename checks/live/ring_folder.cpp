#include "checks/live/ring_folder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/error.hpp"

namespace lockstep {
namespace {

/// Both ranks come to the same findings, but one may have got further.
Progress furthest_progress(const std::vector<RingImage>& images) {
  Progress furthest;
  for (const RingImage& image : images) {
    Progress progress = image.progress();
    if (std::pair(progress.findings.size(), progress.next_round) >
        std::pair(furthest.findings.size(), furthest.next_round)) {
      furthest = std::move(progress);
    }
  }
  return furthest;
}

}  // namespace

std::vector<std::filesystem::path> ring_files_in(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (entry.path().extension() == RingImage::kExtension) files.push_back(entry.path());
  }
  if (error) throw UsageError(fmt::format("cannot read {}: {}", folder.string(), error.message()));
  std::ranges::sort(files);
  return files;
}

ProbeReport judge_ring_folder(const std::filesystem::path& folder) {
  std::map<std::string, std::vector<RingImage>> contexts;
  for (const auto& file : ring_files_in(folder)) {
    RingImage image(file);
    auto& images = contexts[image.spec().name];
    if (std::ranges::any_of(images, [&](const RingImage& other) {
          return other.spec().rank == image.spec().rank;
        })) {
      throw UsageError(fmt::format("{} is a second ring of the context {} on rank {}",
                                   file.string(), image.spec().name, image.spec().rank));
    }
    images.push_back(std::move(image));
  }
  if (contexts.empty()) throw UsageError(fmt::format("{} has no ring files", folder.string()));

  ProbeReport report;
  for (const auto& [name, images] : contexts) {
    ContextJudge judge(furthest_progress(images));
    for (const RingImage& image : images) judge.take(image.spec().rank, image.excerpt(0));
    judge.judge(images.front().constants(), kFalseAlarmRate / static_cast<double>(contexts.size()));
    judge.require_same_rounds();
    report.add(name, judge);
  }
  return report;
}

}  // namespace lockstep
