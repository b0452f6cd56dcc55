// One rank's connections: a socket to each rank and a socket from each, itself included. Their
// names are in the abstract namespace, so a killed process leaves nothing behind.
//
// A dead peer or link gives no error, as over NVLink: whoever needs it waits until abort().
#pragma once

#include <unistd.h>

#include <set>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "tests/gpusim/nccl/abi.hpp"

namespace gpusim::nccl {

struct Error : std::runtime_error {
  Error(ncclResult_t result, const std::string& message) : runtime_error(message), code(result) {}
  ncclResult_t code;
};

// Thrown by every wait once abort() has been called.
struct Aborted : std::exception {};

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number);  // throws an Error for a failed call's -1
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int get() const { return number_; }

 private:
  int number_ = -1;
};

enum class Direction { out, in };

struct Channel {
  int peer;
  Direction direction;

  auto operator<=>(const Channel&) const = default;
};

class Mesh {
 public:
  Mesh(std::string name, int rank, int ranks);

  int rank() const { return rank_; }
  int ranks() const { return static_cast<int>(outgoing_.size()); }

  // Returns once all ranks have joined, each on a GPU of its own.
  void connect(int gpu);
  void abort();

  // For each rank, a number that is equal for those on one host. Known once all have joined.
  std::vector<size_t> hosts() const;

  // Returns when the other end of each of these channels has made the same call. It works over a
  // dead link.
  void meet(const std::set<Channel>& channels);

  // Either end of a channel can do both; its direction is that of the data.
  void write(Channel channel, std::span<const std::byte> bytes);
  void read(Channel channel, std::span<std::byte> bytes);

 private:
  struct Hello {
    int rank;
    int ranks;
    int gpu;
    int label;    // its rank in the largest communicator that its process has joined
    size_t host;  // ranks with different NCCL_HOSTIDs take each other for remote
  };

  Descriptor listen_as_self();
  Descriptor connect_to(int peer);
  void check_peers() const;
  int socket_of(Channel channel) const;
  void require_live_link(int peer);
  void write_all(int socket, std::span<const std::byte> bytes);
  void read_all(int socket, std::span<std::byte> bytes);
  void await(int socket, short events, int timeout_ms = -1);
  void await_abort() { await(-1, 0); }

  std::string name_;
  int rank_;
  Descriptor abort_signal_;
  std::vector<Hello> peers_;  // by rank
  std::vector<Descriptor> outgoing_;
  std::vector<Descriptor> incoming_;
};

}  // namespace gpusim::nccl
