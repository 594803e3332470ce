#include "launch/cluster/door.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <iterator>
#include <random>
#include <sstream>

#include "base/environment.hpp"
#include "base/number.hpp"
#include "launch/supervisor/local_socket.hpp"

namespace lockstep {
namespace {

constexpr std::size_t kRankDigits = 9;

std::string random_word() {
  std::random_device source;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", source(), source(), source(), source());
}

/// Loopback only if there is no other.
std::vector<std::string> own_addresses() {
  std::vector<std::string> addresses;
  ifaddrs* all = nullptr;
  if (::getifaddrs(&all) != 0) throw MachineError(with_errno("cannot list this host's addresses"));
  for (const ifaddrs* one = all; one != nullptr; one = one->ifa_next) {
    if (one->ifa_addr == nullptr || one->ifa_addr->sa_family != AF_INET) continue;
    if ((one->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP) continue;
    addresses.emplace_back(::inet_ntoa(reinterpret_cast<sockaddr_in*>(one->ifa_addr)->sin_addr));
  }
  ::freeifaddrs(all);
  if (addresses.empty()) addresses.emplace_back("127.0.0.1");
  return addresses;
}

void turn_on(const Descriptor& socket, int level, int option) {
  const int on = 1;
  ::setsockopt(socket.get(), level, option, &on, sizeof(on));
}

Descriptor begin_to_connect(const std::string& address, std::uint16_t port) {
  sockaddr_in name{.sin_family = AF_INET, .sin_port = htons(port)};
  if (::inet_pton(AF_INET, address.c_str(), &name.sin_addr) != 1) return {};
  Descriptor socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  turn_on(socket, IPPROTO_TCP, TCP_NODELAY);
  if (::connect(socket.get(), reinterpret_cast<sockaddr*>(&name), sizeof(name)) != 0 &&
      errno != EINPROGRESS)
    return {};
  ::fcntl(socket.get(), F_SETFL, 0);  // A channel's sends wait.
  return socket;
}

void say_word(const Descriptor& socket, std::string_view word) {
  ::send(socket.get(), word.data(), word.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

/// Empty until all its bytes are there, so a stranger can make us neither wait nor keep anything.
/// It closes a socket whose other end is gone.
std::string hear_word(Descriptor& socket, std::size_t bytes) {
  std::string word(bytes, '\0');
  const ssize_t count = ::recv(socket.get(), word.data(), bytes, MSG_PEEK | MSG_DONTWAIT);
  if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) socket.close();
  if (count != std::ssize(word)) return "";
  return ::recv(socket.get(), word.data(), bytes, MSG_DONTWAIT) == count ? word : "";
}

}  // namespace

Door::Door(const Job& job) : is_local_(job.on_one_host), greeting_(job.key), password_(job.key) {
  if (is_local_) {
    listener_ = listen_locally(job);
  } else {
    listen_on_network();
  }
}

void Door::listen_on_network() {
  const std::string asked = environment_variable(kListenVariable);
  const std::string address = asked.substr(0, asked.find(':'));
  sockaddr_in name{.sin_family = AF_INET};
  if (!address.empty() && ::inet_pton(AF_INET, address.c_str(), &name.sin_addr) != 1) {
    throw UsageError(fmt::format("{} must be an IPv4 ADDRESS, ADDRESS:PORT or :PORT, not '{}'",
                                 kListenVariable, asked));
  }
  if (address.size() < asked.size()) {
    name.sin_port =
        htons(parse_number<std::uint16_t>(asked.substr(address.size() + 1), 0, 65535,
                                          fmt::format("the port of {}", kListenVariable)));
  }
  listener_ = Descriptor(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  turn_on(listener_, SOL_SOCKET, SO_REUSEADDR);
  turn_on(listener_, IPPROTO_TCP, TCP_NODELAY);  // Those that it accepts inherit it.
  socklen_t size = sizeof(name);
  if (::bind(listener_.get(), reinterpret_cast<sockaddr*>(&name), size) != 0 ||
      ::listen(listener_.get(), SOMAXCONN) != 0 ||
      ::getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&name), &size) != 0) {
    throw MachineError(
        with_errno("cannot listen for the other hosts") +
        fmt::format("; set {} to an address and a free port of rank 0's host", kListenVariable));
  }
  const auto addresses =
      name.sin_addr.s_addr == INADDR_ANY ? own_addresses() : std::vector{address};
  const int port = ntohs(name.sin_port);
  greeting_ = random_word();
  password_ = random_word();
  invitation_ = fmt::format("{} {} {} {}", greeting_, password_, port, fmt::join(addresses, " "));
  place_ = fmt::format("port {} of {}", port, fmt::join(addresses, " or "));
}

std::vector<std::pair<int, Channel>> Door::admit() {
  constexpr std::size_t kMostCallers = 256;
  constexpr Seconds kTimeToAnswer{10};
  while (listener_.is_open() && callers_.size() < kMostCallers) {
    Descriptor socket =
        is_local_ ? accept_locally(listener_)
                  : Descriptor(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket.is_open()) break;
    say_word(socket, greeting_);
    callers_.emplace_back(std::move(socket), Clock::now());
  }
  std::vector<std::pair<int, Channel>> admitted;
  for (auto& [socket, came] : callers_) {
    const std::string answer = hear_word(socket, password_.size() + kRankDigits);
    if (answer.starts_with(password_)) {
      const auto rank = static_cast<int>(std::strtol(&answer[password_.size()], nullptr, 10));
      admitted.emplace_back(rank, Channel(std::exchange(socket, {})));
    } else if (!answer.empty() || since(came) > kTimeToAnswer) {
      socket.close();
    }
  }
  std::erase_if(callers_, [](const auto& caller) { return !caller.first.is_open(); });
  return admitted;
}

void Door::close() {
  listener_.close();
  callers_.clear();
}

Channel Caller::try_to_enter(const std::string& invitation) {
  std::string greeting = job_.key;
  std::string password = job_.key;
  std::uint16_t port = 0;
  std::istringstream words(invitation);
  if (!job_.on_one_host) words >> greeting >> password >> port;
  const std::vector<std::string> addresses{std::istream_iterator<std::string>(words), {}};

  attempts_.resize(job_.on_one_host ? 1 : addresses.size());
  for (std::size_t index = 0; index < attempts_.size(); ++index) {
    Descriptor& socket = attempts_[index];
    if (!socket.is_open())
      socket = job_.on_one_host ? connect_locally(job_) : begin_to_connect(addresses[index], port);
    if (hear_word(socket, greeting.size()) != greeting) continue;
    say_word(socket, fmt::format("{}{:0{}}", password, job_.rank, kRankDigits));
    Channel line(std::move(socket));
    attempts_.clear();
    return line;
  }
  return {};
}

}  // namespace lockstep
