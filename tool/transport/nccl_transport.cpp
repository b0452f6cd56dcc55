#include "tool/transport/nccl_transport.hpp"

namespace ringbench {
namespace {

// The communicator is non-blocking, because a blocking call could not time out.
class NcclTransport final : public Transport {
 public:
  NcclTransport(nccl::Api api, Device& device, const Watch& watch)
      : api_(std::move(api)), device_(device), watch_(watch) {}
  NcclTransport(const NcclTransport&) = delete;
  NcclTransport& operator=(const NcclTransport&) = delete;

  // Aborting frees everything without waiting for the peers, and ends transfers that are stuck.
  ~NcclTransport() override {
    device_.check_transfers = nullptr;
    if (communicator_ != nullptr) api_.abort(communicator_);
  }

  void join(const nccl::Id& id, int rank, int ranks) {
    nccl::Config config;
    api_.check(api_.init(&communicator_, ranks, id, rank, &config), "connecting the ranks");
    settle("connecting the ranks");
    device_.check_transfers = [this] { state("transferring"); };
  }

  // In one group: on its own, a send may block until its receive has been posted.
  void exchange(const std::vector<Message>& group) override {
    constexpr const char* kDoing = "queueing a transfer";
    api_.check(api_.group_start(), kDoing);
    try {
      for (const Message& message : group) api_.check(post(message), kDoing);
    } catch (const std::exception&) {
      api_.group_end();  // within an open group, NCCL would put off the abort that follows
      throw;
    }
    api_.check(api_.group_end(), kDoing);
    settle(kDoing);  // until then the work is not on the stream, and an event would overtake it
  }

 private:
  nccl::Result post(const Message& m) const {
    const nccl::Stream stream = device_.native_handle(Queue::transfer);
    if (m.kind == TransferKind::send) {
      return api_.send(m.data, m.bytes, nccl::kBytes, m.peer, communicator_, stream);
    }
    if (m.kind == TransferKind::receive) {
      return api_.receive(m.data, m.bytes, nccl::kBytes, m.peer, communicator_, stream);
    }
    return api_.all_reduce(m.data, m.data, m.bytes / sizeof(float), nccl::kFloat,
                           m.kind == TransferKind::all_max ? nccl::kMax : nccl::kSum, communicator_,
                           stream);
  }

  nccl::Result state(const char* doing) const {
    nccl::Result result = nccl::kSuccess;
    api_.check(api_.async_error(communicator_, &result), doing);
    api_.check(result, doing);
    return result;
  }

  // A first transfer waits here for its peer to connect, while earlier kernels may still be at
  // work.
  void settle(const char* doing) const {
    if (state(doing) != nccl::kInProgress) return;
    Progress& own = watch_.own();
    for (Stall stall(watch_); state(doing) == nccl::kInProgress; stall.pause("NCCL")) {
      device_.report_progress();
      own.waiting = true;
    }
    own.waiting = false;
    own.advance();
  }

  nccl::Api api_;
  Device& device_;
  Watch watch_;
  nccl::Communicator communicator_ = nullptr;
};

}  // namespace

std::unique_ptr<Transport> make_nccl_transport(const nccl::Api& api, const nccl::Id& id, int rank,
                                               int ranks, Device& device, const Watch& watch) {
  auto transport = std::make_unique<NcclTransport>(api, device, watch);
  transport->join(id, rank, ranks);
  return transport;
}

}  // namespace ringbench
