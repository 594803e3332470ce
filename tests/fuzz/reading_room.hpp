#pragma once

#include <filesystem>
#include <fstream>
#include <optional>
#include <stdexcept>
#include <string>

#include "base/error.hpp"
#include "tests/fuzz/parsers.hpp"

namespace lockstep::test {

/// A folder in which a parser gets one input after another. The last one stays there.
class ReadingRoom {
 public:
  ReadingRoom(const Parser& parser, const std::filesystem::path& folder)
      : parser_(&parser), file_(folder / parser.file) {
    std::filesystem::create_directories(folder);
    for (const std::filesystem::path name : parser.neighbours) {
      std::filesystem::copy_file(LOCKSTEP_SOURCE_DIR "/tests/samples" / name,
                                 folder / name.filename(),
                                 std::filesystem::copy_options::skip_existing);
    }
  }

  /// What the bytes mean, or nothing if they are refused. Any exception is a fault of the parser.
  [[nodiscard]] std::optional<std::string> read(const std::string& bytes) const {
    std::filesystem::remove(file_);  // Ext4 would write a file that is cut short to the disk.
    if (!(std::ofstream(file_, std::ios::binary) << bytes << std::flush))
      throw MachineError("cannot write " + file_.string());
    try {
      return parser_->read(file_);
    } catch (const UsageError& error) {
      if (*error.what() == '\0') throw std::logic_error("a refusal has no message");
      return std::nullopt;
    }
  }

  [[nodiscard]] const std::filesystem::path& file() const { return file_; }

 private:
  const Parser* parser_;
  std::filesystem::path file_;
};

}  // namespace lockstep::test
