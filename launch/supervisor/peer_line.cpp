#include "launch/supervisor/peer_line.hpp"

#include <utility>

#include "launch/supervisor/local_socket.hpp"

namespace lockstep {
namespace {

using State = RankStatus::State;

// A message is one of these, and then its content.
constexpr char kFolder = 'f';
constexpr char kStatus = 's';
constexpr char kExitCode = 'x';
constexpr char kParting = 'p';

/// A supervisor speaks many times a second, so one that is silent for this long has been stopped.
constexpr Seconds kSilence{2};

}  // namespace

PeerLine::PeerLine(const Job& job, std::filesystem::path folder)
    : job_(job), folder_(std::move(folder)) {
  if (job.rank == 0) listener_ = listen_locally(job);
}

void PeerLine::connect() {
  Descriptor socket = job_.rank == 0 ? accept_locally(listener_) : connect_locally(job_);
  if (!socket.is_open()) return;
  listener_.close();
  has_connected_ = true;
  last_heard_ = Clock::now();
  channel_ = Channel(std::move(socket));
  channel_.send(kFolder + folder_.native());
}

RankStatus PeerLine::trade(const RankStatus& ours) {
  if (!has_connected_) connect();
  while (const auto message = channel_.receive()) take_message(*message);
  // What a stopped peer does not read would fill the socket.
  if (is_alive() || peer_.state == State::absent) channel_.send(kStatus + ours.to_text());

  RankStatus peer = peer_;
  peer.idle += since(last_heard_);
  if (has_connected_ && !channel_.is_open()) {
    peer.state = State::died;
    peer.detail = "was killed";
  } else if (has_connected_ && !is_alive()) {
    peer.state = State::running;
    peer.waits_for_peer = false;
  }
  return peer;
}

void PeerLine::take_message(std::string_view message) {
  const std::string_view content = message.substr(1);
  last_heard_ = Clock::now();
  if (message[0] == kFolder) peers_folder_ = content;
  if (message[0] == kStatus) peer_ = RankStatus::from_text(content);
  if (message[0] == kExitCode) announcement_ = static_cast<ExitCode>(content[0] - '0');
  if (message[0] == kParting) has_parted_ = true;
}

bool PeerLine::is_alive() const { return channel_.is_open() && since(last_heard_) < kSilence; }

void PeerLine::announce(ExitCode code) {
  channel_.send(kExitCode + std::to_string(static_cast<int>(code)));
}

void PeerLine::part(Seconds patience) {
  channel_.send(std::string(1, kParting));
  while (!has_parted_) {
    const auto message = channel_.receive(patience);
    if (!message) return;
    take_message(*message);
  }
}

}  // namespace lockstep
