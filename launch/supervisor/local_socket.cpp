#include "launch/supervisor/local_socket.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include "base/error.hpp"

namespace lockstep {
namespace {

struct Address {
  explicit Address(const Job& job) {
    ("lockstep-" + job.key).copy(&name.sun_path[1], sizeof(name.sun_path) - 1);
  }
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&name); }

  sockaddr_un name{.sun_family = AF_UNIX};
};

/// An abstract socket has no permissions.
bool is_own_user(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  return ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == ::geteuid();
}

}  // namespace

Descriptor listen_locally(const Job& job) {
  Descriptor listener(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (::bind(listener.get(), Address(job).get(), sizeof(sockaddr_un)) != 0 ||
      ::listen(listener.get(), job.size) != 0) {
    throw MachineError(with_errno("cannot open the supervisors' socket"));
  }
  return listener;
}

Descriptor accept_locally(const Descriptor& listener) {
  Descriptor socket(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!is_own_user(socket)) socket.close();
  return socket;
}

Descriptor connect_locally(const Job& job) {
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (::connect(socket.get(), Address(job).get(), sizeof(sockaddr_un)) != 0 || !is_own_user(socket))
    socket.close();
  return socket;
}

}  // namespace lockstep
