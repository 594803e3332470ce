#include "base/channel.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>

#include "base/error.hpp"

namespace lockstep {

Channel::Channel(Descriptor socket) : socket_(std::move(socket)) {
  const timeval limit{.tv_sec = 2};
  ::setsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
}

std::pair<Channel, Channel> Channel::connected_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw MachineError(with_errno("cannot make a socket"));
  }
  return {Channel(Descriptor(ends[0])), Channel(Descriptor(ends[1]))};
}

void Channel::send(std::string_view message) {
  const std::string framed = std::string(message) + '\0';
  for (std::string_view rest = framed; is_open() && !rest.empty();) {
    const ssize_t sent = ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent >= 0) {
      rest.remove_prefix(static_cast<std::size_t>(sent));
    } else if (errno != EINTR) {
      while (read_some({})) {  // The peer's last words are still of use.
      }
      close();
    }
  }
}

std::optional<std::string> Channel::receive(Seconds limit) {
  const auto start = Clock::now();
  while (received_.find('\0') == std::string::npos) {
    if (!read_some(limit - since(start)) && (!is_open() || since(start) >= limit)) {
      return std::nullopt;
    }
  }
  std::string message = received_.substr(0, received_.find('\0'));
  received_.erase(0, message.size() + 1);
  return message;
}

bool Channel::read_some(Seconds limit) {
  pollfd wanted{.fd = socket_.get(), .events = POLLIN};
  const auto milliseconds = static_cast<int>(std::ceil(std::max(limit.count(), 0.0) * 1000));
  if (!is_open() || ::poll(&wanted, 1, milliseconds) <= 0) return false;
  std::array<char, 4096> bytes{};
  const ssize_t count = ::read(socket_.get(), bytes.data(), bytes.size());
  if (count > 0) {
    received_.append(bytes.data(), static_cast<std::size_t>(count));
  } else if (count == 0 || errno != EINTR) {
    close();
  }
  return count > 0;
}

}  // namespace lockstep
