// A communicator's life: joining, launching groups, and ending.
//
// It connects to a peer at first use, which waits for the peer's matching call. A blocking one
// waits within the call. A non-blocking one does everything as late as it may. Above all, a group
// reaches its stream only in the poll that reports success, so whatever is enqueued sooner
// overtakes it.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <thread>

#include "tests/gpusim/nccl/channels.hpp"
#include "tests/gpusim/nccl/group.hpp"
#include "tests/gpusim/nccl/settings.hpp"
#include "tests/gpusim/runtime/history.hpp"

namespace gpusim::nccl {

// Reports the error, keeps its message for ncclGetLastError, and returns its code.
ncclResult_t publish(const Error& error);
const char* last_message();

// The kernels that this process has launched since the last call, oldest first. For tests.
struct KernelLaunch {
  int ranks = 0;  // of its communicator
  int blocks = 0;
  int cluster_size = 1;
  std::thread::id thread;  // none for a non-blocking communicator, which starts its own
};
std::vector<KernelLaunch> take_kernel_launches();

class Communicator {
 public:
  Communicator(const std::string& name, int rank, int ranks, const Settings& settings);
  ~Communicator();

  // Each returns ncclInProgress where a blocking communicator would wait.
  ncclResult_t join();
  ncclResult_t launch(std::vector<Call> calls, cudaStream_t stream);
  ncclResult_t finalize();

  ncclResult_t poll();
  void check(const Call& call, cudaStream_t stream);
  void require_idle();

  // One of these must come before the destructor.
  void abort();
  void drain() const;

 private:
  // Work on a stream may outlive the communicator.
  struct Shared {
    Mesh mesh;
    std::atomic<ncclResult_t> state = ncclSuccess;
  };

  ncclResult_t start(std::function<void()> connect, std::function<void()> finish);
  void check_context() const;
  void check_overlap(const Call& call) const;
  std::set<Channel> new_channels(const std::vector<Call>& calls);
  void reserve_buffers(int peer);
  void enqueue(const std::vector<Call>& calls, cudaStream_t stream);
  ncclResult_t defer(std::function<bool()> step);

  std::shared_ptr<Shared> shared_;
  Mesh bootstrap_;  // for connecting, which goes on beside earlier groups' data
  int device_;
  Settings settings_;
  std::set<Channel> connected_;
  std::set<Call::Kind> connected_collectives_;
  uint64_t buffer_bytes_ = 0;
  bool finalized_ = false;
  std::atomic<bool> in_blocking_call_ = false;
  std::function<bool()> deferred_;  // tried by each poll until it returns true
  int idle_polls_ = 0;              // that do not even try
  Clock last_group_;
  std::jthread connector_;  // a non-blocking communicator's
};

}  // namespace gpusim::nccl
