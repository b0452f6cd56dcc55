// MPI as a channel, and as a transport. MPI moves nothing unless it is called, so the thread that
// polls the channel also drives the transfers, and they advance while a kernel runs.
#pragma once

#include <deque>
#include <future>
#include <list>
#include <map>

#include "tool/launch/cluster/channel.hpp"
#include "tool/transport/host_transport.hpp"
#include "tool/transport/mpi/module.hpp"

namespace ringbench {

class MpiChannel final : public Channel {
 public:
  // Loads the module from beside the executable. `processes` is the launcher's count.
  explicit MpiChannel(int processes);

  void open() override;
  void send(const Packet& packet) override;
  std::vector<Packet> poll() override;
  double longest_sleep_seconds() const override;
  void close(bool together) override;

  // Any thread may call this. Rank r is process `members[r]`, and `group` differs from that of any
  // other transport. After a time-out MPI may still use the memory of the messages, and `watch`'s.
  std::unique_ptr<Transport> transport(const std::vector<int>& members, int64_t group,
                                       Device& device, const Watch& watch);

 private:
  struct Piece {
    std::string bytes;
    Mpi::Request request = 0;
  };
  struct TransferGroup {
    std::vector<Message> messages;  // Their peers are the launcher's numbers.
    int tag = 0;
    Progress* progress = nullptr;
    std::promise<void> done;
    std::deque<Mpi::Request> pieces;
  };

  void begin(TransferGroup& transfers);
  bool advance(TransferGroup& transfers);

  Mpi& mpi_;
  int processes_;
  // Each peer has queues of its own, so that a dead one holds up no other.
  std::map<int, std::deque<Piece>> outgoing_;
  std::map<int, std::deque<Piece>> incoming_;
  std::list<TransferGroup> under_way_;
  std::mutex mutex_;
  std::list<TransferGroup> submitted_;  // Other threads add to it, under the mutex.
};

}  // namespace ringbench
