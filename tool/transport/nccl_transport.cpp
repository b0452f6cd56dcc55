// There is a communicator of all the ranks, and on several hosts one for each host too, because
// NCCL gives every peer of a communicator only as many channels as its slowest peer.
//
// A blocking call cannot time out. So one that may wait for a peer runs on a thread of its own,
// which is left behind if the run stalls. All other calls are made on the rank's thread.
#include "tool/transport/nccl_transport.hpp"

#include <algorithm>
#include <future>
#include <set>
#include <thread>
#include <tuple>
#include <utility>

#include "tool/device/watchdog.hpp"
#include "tool/problem/fail.hpp"
#include "tool/transport/nccl_communicator.hpp"

namespace ringbench {
namespace {

// A call in progress holds its communicator, which NCCL forbids to abort meanwhile.
using SharedCommunicator = std::shared_ptr<nccl::Communicator>;

// Everything about a group that decides which connections it needs. NCCL picks a collective's
// algorithm, and so its connections, by its size.
using Signature = std::vector<std::tuple<TransferKind, int, int64_t>>;

Signature signature_of(const std::vector<Message>& group) {
  Signature signature;
  for (const Message& message : group) {
    signature.emplace_back(message.kind, message.peer, message.peer < 0 ? message.bytes : 0);
  }
  return signature;
}

class NcclTransport final : public Transport {
 public:
  NcclTransport(Device& device, const Watch& watch) : device_(device), watch_(watch) {}
  NcclTransport(const NcclTransport&) = delete;
  NcclTransport& operator=(const NcclTransport&) = delete;

  // An abort can block, so it is given up well before the next group of workers would time out.
  ~NcclTransport() override {
    device_.check_transfers = nullptr;
    device_.abandon_transfers = nullptr;
    abandon();
    const std::chrono::duration<double> patience(std::min(watch_.timeout_seconds / 4, 10.0));
    const auto deadline = std::chrono::steady_clock::now() + patience;
    for (const std::future<void>& abort : aborts_) abort.wait_until(deadline);
  }

  void join(const nccl::Api& api, const nccl::Ids& ids, int rank, int ranks, double seconds) {
    const bool several_hosts = std::set(ids.hosts.begin(), ids.hosts.end()).size() > 1;
    all_ranks_ =
        std::make_shared<nccl::Communicator>(api, nccl::Membership{rank, ranks, several_hosts});
    await([joining = all_ranks_, id = ids.all_ranks] { joining->join(id); }, seconds);

    host_group_ = ids.host_group(rank);
    if (!host_group_.empty()) {
      const nccl::Membership member{place_on_host(rank), static_cast<int>(host_group_.size())};
      const nccl::Id& id = ids.by_host.at(ids.hosts[rank]);
      own_host_ = std::make_shared<nccl::Communicator>(api, member);
      await([joining = own_host_, id] { joining->join(id); }, seconds);
    }
    device_.check_transfers = [this] { check(); };
    device_.abandon_transfers = [this] { abandon(); };
  }

  // Two communicators whose kernels ran at once could deadlock, so the two halves go one after the
  // other on one stream. Both ends of a message put it in the same half, and all ranks take the
  // halves in the same order, so neither half waits for the other.
  void exchange(const std::vector<Message>& group) override {
    require_communicators();
    std::vector<Message> within_host;
    std::vector<Message> others;
    for (Message message : group) {
      if (const int place = place_on_host(message.peer); place >= 0) {
        message.peer = place;
        within_host.push_back(message);
      } else {
        others.push_back(message);
      }
    }
    // Earlier work ends first: its progress is reported as usual, and none of it is on a
    // communicator that a stuck call would keep from being aborted.
    const bool may_connect = connected_.insert(signature_of(group)).second;
    if (may_connect) device_.finish();
    try {
      const int first_blocks = queue(own_host_, within_host, may_connect);
      const int second_blocks = queue(all_ranks_, others, may_connect);
      device_.spare_multiprocessors(std::max(first_blocks, second_blocks));
    } catch (const std::exception&) {
      abandon();
      throw;
    }
  }

 private:
  // A rank's number in this host's communicator, or -1 if it is not in it.
  int place_on_host(int rank) const {
    const auto found = std::ranges::find(host_group_, rank);
    return found == host_group_.end() ? -1 : static_cast<int>(found - host_group_.begin());
  }

  // Returns the blocks that the group takes.
  int queue(const SharedCommunicator& communicator, const std::vector<Message>& group,
            bool may_connect) {
    if (group.empty()) return 0;
    const nccl::Stream stream = device_.native_handle(Queue::transfer);
    if (may_connect) {
      await([communicator, group, stream] { communicator->queue(group, stream); },
            watch_.timeout_seconds);
    } else {
      communicator->queue(group, stream);
    }
    return communicator->blocks_for(group);
  }

  // The future is ready once the work is over and what it captured has been released. A thread
  // that had not selected the device would make NCCL open a context on GPU 0.
  std::future<void> start_thread(std::function<void()> work) const {
    std::packaged_task<void()> task(
        [select = device_.selector(), work = std::move(work)]() mutable {
          select();
          std::exchange(work, nullptr)();
        });
    std::future<void> over = task.get_future();
    std::thread(std::move(task)).detach();
    return over;
  }

  // Makes a call that may wait for a peer, and throws if no rank advances for so many seconds.
  void await(std::function<void()> call, double seconds) const {
    Progress& own = watch_.own();
    const bool was_waiting = own.waiting.exchange(true);
    std::future<void> over = start_thread(std::move(call));
    Watchdog watchdog({watch_.board, watch_.rank, seconds});
    while (over.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
      watchdog.check("NCCL");
    }
    over.get();
    own.waiting = was_waiting;
    own.advance();
  }

  void require_communicators() const {
    if (!all_ranks_) fail("NCCL's transfers were aborted after an earlier failure");
  }

  void check() const {
    require_communicators();
    all_ranks_->check();
    if (own_host_) own_host_->check();
  }

  // Each abort has a thread, because it waits for its communicator's kernels, and those may be
  // queued behind a kernel that only the other abort ends.
  void abandon() {
    for (SharedCommunicator* held : {&all_ranks_, &own_host_}) {
      if (!*held) continue;
      aborts_.push_back(start_thread([last = std::move(*held)]() mutable { last.reset(); }));
    }
  }

  Device& device_;
  Watch watch_;
  SharedCommunicator all_ranks_;  // null once abandoned
  SharedCommunicator own_host_;   // null if `host_group_` is empty, too
  std::vector<int> host_group_;
  std::set<Signature> connected_;
  std::vector<std::future<void>> aborts_;
};

}  // namespace

std::unique_ptr<Transport> make_nccl_transport(const nccl::Api& api, const nccl::Ids& ids, int rank,
                                               int ranks, Device& device, const Watch& watch,
                                               double join_timeout_seconds) {
  if (!ids.hosts.empty() && std::ssize(ids.hosts) != ranks) {
    refuse("NCCL's ids were made for {}, not {}; give make_ids the host of every rank",
           counted(std::ssize(ids.hosts), "rank"), ranks);
  }
  auto transport = std::make_unique<NcclTransport>(device, watch);
  transport->join(api, ids, rank, ranks, join_timeout_seconds);
  return transport;
}

std::unique_ptr<Transport> make_nccl_transport(const nccl::Api& api, const nccl::Id& id, int rank,
                                               int ranks, Device& device, const Watch& watch) {
  return make_nccl_transport(api, nccl::Ids{.all_ranks = id}, rank, ranks, device, watch,
                             watch.timeout_seconds);
}

}  // namespace ringbench
