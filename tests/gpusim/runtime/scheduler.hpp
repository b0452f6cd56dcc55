// Runs the streams of the process, on a thread of its own.
//
// Work starts late: when the host asks after it, or has enqueued nothing for a while. The next
// operation is then drawn by seed from all those that events allow.
#pragma once

#include <driver_types.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <random>

#include "tests/gpusim/runtime/history.hpp"

namespace gpusim {

struct Work {
  std::string name;
  std::function<void(MemoryView&)> run;
  bool may_block = false;  // on another process, say; the other streams go on meanwhile
};

class Scheduler {
 public:
  Scheduler();

  // A null stream is the current device's default one. Any other must be live, or a Fault is
  // thrown.
  cudaStream_t create_stream(int device, bool syncs_with_default);
  void destroy_stream(cudaStream_t handle);
  int device_of(cudaStream_t handle);

  void enqueue(cudaStream_t handle, Work work);
  void order_after(cudaStream_t handle, const Clock& point);

  // The point after all work enqueued so far.
  Clock end_of_stream(cudaStream_t handle);
  Clock end_of_device(int device);

  // Once either has seen a point reached, all new work is ordered after it.
  bool poll(const Clock& point);
  void wait(const Clock& point);

  // The first fault of any work. It is sticky: later work is skipped.
  cudaError_t error();
  void clear_error();

 private:
  struct Operation {
    Work work;
    Clock after;
    uint64_t ticket;
  };
  struct Stream {
    size_t id;
    int device;
    bool is_default;
    bool syncs_with_default;
    bool destroyed = false;
    bool busy = false;  // its first operation is running
    Clock end;
    std::deque<Operation> queue;
  };
  using Lock = std::unique_lock<std::mutex>;

  Stream& add_stream(int device, bool is_default, bool syncs_with_default);
  Stream& find(cudaStream_t handle);
  Clock next_point(const Stream& stream) const;
  void release_all();
  void observe(const Clock& point);
  Stream* choose();
  void serve();
  void run_first(Stream& stream, Lock& lock);

  std::mutex mutex_;
  std::condition_variable work_changed_;
  std::condition_variable work_finished_;
  std::map<size_t, Stream> streams_;
  size_t created_ = 0;
  Clock finished_;
  Clock observed_;         // by the host
  uint64_t tickets_ = 0;   // operations enqueued
  uint64_t released_ = 0;  // those of them that may start
  History history_;
  std::mt19937_64 random_;
  cudaError_t error_ = cudaSuccess;
};

Scheduler& scheduler();

// The calling thread's.
int& current_device();

}  // namespace gpusim
