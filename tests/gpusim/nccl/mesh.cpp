#include "tests/gpusim/nccl/mesh.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <map>
#include <mutex>
#include <system_error>

namespace gpusim::nccl {
namespace {

using std::to_string;

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr int kRetryMilliseconds = 2;

// Calls bind or connect with a rank's name. A leading zero byte makes the name abstract.
bool at_address(decltype(connect)* call, const Descriptor& socket, const std::string& name,
                int rank) {
  sockaddr_un address{.sun_family = AF_UNIX};
  (name + "/" + to_string(rank)).copy(address.sun_path + 1, sizeof(address.sun_path) - 1);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0;
}

bool is_dead_link(int a, int b) {
  const char* pair = std::getenv("RINGBENCH_SIM_DEAD_LINK");
  return pair != nullptr &&
         (pair == to_string(a) + "," + to_string(b) || pair == to_string(b) + "," + to_string(a));
}

// A dead link is between two processes, which a host's own communicator numbers differently. So
// RINGBENCH_SIM_DEAD_LINK names them by their ranks in the communicator of all ranks.
int label_of_process(int rank, int ranks) {
  static std::mutex mutex;
  static int most_ranks = 0;
  static int label = 0;
  const std::scoped_lock lock(mutex);
  if (ranks >= most_ranks) {
    most_ranks = ranks;
    label = rank;
  }
  return label;
}

bool should_retry(ssize_t result) { return result < 0 && (errno == EAGAIN || errno == EINTR); }

}  // namespace

Descriptor::Descriptor(int number) : number_(number) {
  if (number < 0) throw Error(ncclSystemError, std::system_category().message(errno));
}

Mesh::Mesh(std::string name, int rank, int ranks)
    : name_(std::move(name)),
      rank_(rank),
      abort_signal_(eventfd(0, EFD_CLOEXEC)),
      peers_(ranks),
      outgoing_(ranks),
      incoming_(ranks) {}

void Mesh::connect(int gpu) {
  const Descriptor listener = listen_as_self();
  const char* host = std::getenv("NCCL_HOSTID");
  const Hello self{rank_, ranks(), gpu, label_of_process(rank_, ranks()),
                   host == nullptr ? 0 : std::hash<std::string>()(host)};
  for (int peer = 0; peer < ranks(); ++peer) {
    outgoing_[peer] = connect_to(peer);
    write_all(outgoing_[peer].get(), std::as_bytes(std::span(&self, 1)));
  }
  for (int joined = 0; joined < ranks(); ++joined) {
    Hello peer{};
    await(listener.get(), POLLIN);
    Descriptor socket(accept4(listener.get(), nullptr, nullptr, kSocketFlags));
    read_all(socket.get(), std::as_writable_bytes(std::span(&peer, 1)));
    if (peer.ranks != ranks()) {
      throw Error(ncclInvalidUsage, "rank " + to_string(peer.rank) + " counts " +
                                        to_string(peer.ranks) + " ranks, not " +
                                        to_string(ranks()));
    }
    incoming_[peer.rank] = std::move(socket);
    peers_[peer.rank] = peer;
  }
  check_peers();
}

std::vector<size_t> Mesh::hosts() const {
  std::vector<size_t> hosts;
  hosts.reserve(peers_.size());
  for (const Hello& peer : peers_) hosts.push_back(peer.host);
  return hosts;
}

void Mesh::meet(const std::set<Channel>& channels) {
  std::array<std::byte, 1> token{};
  for (const Channel channel : channels) write_all(socket_of(channel), token);
  for (const Channel channel : channels) read_all(socket_of(channel), token);
}

Descriptor Mesh::listen_as_self() {
  Descriptor listener(socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0));
  if (!at_address(bind, listener, name_, rank_) || listen(listener.get(), SOMAXCONN) != 0) {
    throw Error(ncclInvalidUsage, "rank " + to_string(rank_) + " is taken");
  }
  return listener;
}

Descriptor Mesh::connect_to(int peer) {
  Descriptor link(socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0));
  while (!at_address(::connect, link, name_, peer)) await(-1, 0, kRetryMilliseconds);
  return link;
}

void Mesh::check_peers() const {
  std::map<std::pair<size_t, int>, int> users;
  for (const Hello& peer : peers_) {
    const auto [user, is_first] = users.try_emplace({peer.host, peer.gpu}, peer.rank);
    if (!is_first) {
      throw Error(ncclInvalidUsage, "duplicate GPU: ranks " + to_string(user->second) + " and " +
                                        to_string(peer.rank) + " both use GPU " +
                                        to_string(peer.gpu));
    }
  }
}

void Mesh::abort() { eventfd_write(abort_signal_.get(), 1); }

// poll ignores a negative socket, which leaves only the abort and the timeout.
void Mesh::await(int socket, short events, int timeout_ms) {
  std::array<pollfd, 2> watched = {{{abort_signal_.get(), POLLIN, 0}, {socket, events, 0}}};
  while (should_retry(poll(watched.data(), watched.size(), timeout_ms))) continue;
  if (watched[0].revents != 0) throw Aborted();
}

void Mesh::require_live_link(int peer) {
  if (is_dead_link(peers_[rank_].label, peers_[peer].label)) await_abort();
}

int Mesh::socket_of(Channel channel) const {
  return (channel.direction == Direction::out ? outgoing_ : incoming_)[channel.peer].get();
}

void Mesh::write(Channel channel, std::span<const std::byte> bytes) {
  require_live_link(channel.peer);
  write_all(socket_of(channel), bytes);
}

void Mesh::read(Channel channel, std::span<std::byte> bytes) {
  require_live_link(channel.peer);
  read_all(socket_of(channel), bytes);
}

void Mesh::write_all(int socket, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    await(socket, POLLOUT);
    const ssize_t sent = send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (should_retry(sent)) continue;
    if (sent <= 0) await_abort();
    bytes = bytes.subspan(sent);
  }
}

void Mesh::read_all(int socket, std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    await(socket, POLLIN);
    const ssize_t received = recv(socket, bytes.data(), bytes.size(), 0);
    if (should_retry(received)) continue;
    if (received <= 0) await_abort();
    bytes = bytes.subspan(received);
  }
}

}  // namespace gpusim::nccl
