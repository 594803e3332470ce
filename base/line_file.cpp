#include "base/line_file.hpp"

#include <fcntl.h>

#include <cerrno>
#include <utility>

#include "base/error.hpp"

namespace lockstep {

LineFile::LineFile(std::filesystem::path path)
    : path_(std::move(path)),
      file_(::open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0666)) {
  if (!file_.is_open()) fail();
  char last = '\n';
  if (bytes() > 0 && ::pread(file_.get(), &last, 1, static_cast<off_t>(bytes() - 1)) < 0) fail();
  if (last != '\n') append("\n");
}

void LineFile::append(std::string_view lines) {
  if (!lines.empty() && !is_within_file_limit(bytes() + lines.size())) fail();
  for (std::size_t done = 0; done < lines.size();) {
    const ssize_t written = ::write(file_.get(), &lines[done], lines.size() - done);
    if (written >= 0) {
      done += static_cast<std::size_t>(written);
    } else if (const int cause = errno; cause != EINTR) {
      if (done > 0) cut_back(bytes() - done);
      errno = cause;
      fail();
    }
  }
}

void LineFile::cut_back(std::size_t bytes) {
  if (bytes < this->bytes() && ::ftruncate(file_.get(), static_cast<off_t>(bytes)) != 0) fail();
}

std::size_t LineFile::bytes() const {
  const off_t end = ::lseek(file_.get(), 0, SEEK_END);
  if (end < 0) fail();
  return static_cast<std::size_t>(end);
}

void LineFile::fail() const { throw UsageError(with_errno("cannot write " + path_.string())); }

}  // namespace lockstep
