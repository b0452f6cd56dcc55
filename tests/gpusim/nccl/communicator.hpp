// A communicator's life: joining, launching groups, and ending.
//
// A non-blocking one does each of these as late as it may. Above all, a group reaches its stream
// only in the poll that reports success, so whatever is enqueued sooner overtakes it.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <thread>

#include "tests/gpusim/nccl/group.hpp"
#include "tests/gpusim/runtime/history.hpp"

namespace gpusim::nccl {

// Reports the error, keeps its message for ncclGetLastError, and returns its code.
ncclResult_t publish(const Error& error);
const char* last_message();

class Communicator {
 public:
  Communicator(const std::string& name, int rank, int ranks, bool blocking);

  // Each returns ncclInProgress where a blocking communicator would wait.
  ncclResult_t join();
  ncclResult_t launch(std::vector<Call> calls, cudaStream_t stream);
  ncclResult_t finalize();

  ncclResult_t poll();
  void check(const Call& call, cudaStream_t stream);
  void require_idle();

  // One of these must come before the destructor.
  void abort() { shared_->mesh.abort(); }
  void drain() const;

 private:
  // Work on a stream may outlive the communicator.
  struct Shared {
    Mesh mesh;
    std::atomic<ncclResult_t> state = ncclInProgress;
  };

  void enqueue(const std::vector<Call>& calls, cudaStream_t stream);
  ncclResult_t defer(std::function<bool()> step);

  std::shared_ptr<Shared> shared_;
  int device_;
  bool blocking_;
  bool finalized_ = false;
  std::function<bool()> deferred_;  // tried by each poll until it returns true
  int idle_polls_ = 0;              // that do not even try
  Clock last_group_;
  std::jthread joiner_;
};

}  // namespace gpusim::nccl
