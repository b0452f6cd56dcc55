#include "tests/gpusim/runtime/scheduler.hpp"

#include <thread>
#include <utility>

#include "tests/gpusim/fault.hpp"
#include "tests/gpusim/runtime/machine.hpp"

namespace gpusim {
namespace {

constexpr auto kPatience = std::chrono::milliseconds(5);

// Handles are stream numbers, moved clear of the small values that CUDA reserves.
constexpr size_t kFirstHandle = 0x100;

}  // namespace

Scheduler::Scheduler() : random_(machine().seed) {
  std::thread([this] { serve(); }).detach();
}

Scheduler::Stream& Scheduler::add_stream(int device, bool is_default, bool syncs_with_default) {
  const size_t id = created_++;
  return streams_[id] = {id, device, is_default, syncs_with_default};
}

cudaStream_t Scheduler::create_stream(int device, bool syncs_with_default) {
  const Lock lock(mutex_);
  const size_t id = add_stream(device, false, syncs_with_default).id;
  return reinterpret_cast<cudaStream_t>(kFirstHandle + id);
}

Scheduler::Stream& Scheduler::find(cudaStream_t handle) {
  if (handle == nullptr || handle == cudaStreamLegacy) {
    for (auto& [id, stream] : streams_) {
      if (stream.is_default && stream.device == current_device()) return stream;
    }
    return add_stream(current_device(), true, true);
  }
  const auto found = streams_.find(address_of(handle) - kFirstHandle);
  if (found == streams_.end() || found->second.destroyed) {
    fail(cudaErrorInvalidResourceHandle, "%#lx is not a live stream", address_of(handle));
  }
  return found->second;
}

void Scheduler::destroy_stream(cudaStream_t handle) {
  const Lock lock(mutex_);
  Stream& stream = find(handle);
  if (stream.is_default) fail(cudaErrorInvalidResourceHandle, "destroying the default stream");
  stream.destroyed = true;
}

int Scheduler::device_of(cudaStream_t handle) {
  const Lock lock(mutex_);
  return find(handle).device;
}

// The default stream and the streams that were not created non-blocking wait for each other.
Clock Scheduler::next_point(const Stream& stream) const {
  Clock point = stream.end;
  point.join(observed_);
  for (const auto& [id, other] : streams_) {
    const bool coupled = stream.syncs_with_default && other.syncs_with_default &&
                         (stream.is_default || other.is_default);
    if (coupled && other.device == stream.device) point.join(other.end);
  }
  return point;
}

void Scheduler::enqueue(cudaStream_t handle, Work work) {
  const Lock lock(mutex_);
  Stream& stream = find(handle);
  stream.end = next_point(stream);
  stream.queue.push_back({std::move(work), stream.end, tickets_});
  stream.end.advance(stream.id);
  if (tickets_++ == released_) work_changed_.notify_one();
}

void Scheduler::order_after(cudaStream_t handle, const Clock& point) {
  const Lock lock(mutex_);
  find(handle).end.join(point);
}

Clock Scheduler::end_of_stream(cudaStream_t handle) {
  const Lock lock(mutex_);
  const Stream& stream = find(handle);
  return stream.is_default ? next_point(stream) : stream.end;
}

Clock Scheduler::end_of_device(int device) {
  const Lock lock(mutex_);
  Clock point;
  for (const auto& [id, stream] : streams_) {
    if (stream.device == device) point.join(stream.end);
  }
  return point;
}

void Scheduler::release_all() {
  if (std::exchange(released_, tickets_) != tickets_) work_changed_.notify_one();
}

void Scheduler::observe(const Clock& point) {
  observed_.join(point);
  std::erase_if(streams_, [&](const auto& entry) {
    return entry.second.destroyed && observed_.covers(entry.second.end);
  });
  std::vector<const Clock*> future = {&observed_};
  for (const auto& [id, stream] : streams_) {
    if (!stream.queue.empty()) future.push_back(&stream.queue.front().after);
  }
  history_.forget(future);
}

bool Scheduler::poll(const Clock& point) {
  const Lock lock(mutex_);
  release_all();
  const bool reached = finished_.covers(point);
  if (reached) observe(point);
  return reached;
}

void Scheduler::wait(const Clock& point) {
  Lock lock(mutex_);
  release_all();
  work_finished_.wait(lock, [&] { return finished_.covers(point); });
  observe(point);
}

cudaError_t Scheduler::error() {
  const Lock lock(mutex_);
  return error_;
}

void Scheduler::clear_error() {
  const Lock lock(mutex_);
  error_ = cudaSuccess;
}

Scheduler::Stream* Scheduler::choose() {
  std::vector<Stream*> ready;
  for (auto& [id, stream] : streams_) {
    if (stream.busy || stream.queue.empty()) continue;
    const Operation& first = stream.queue.front();
    if (first.ticket < released_ && finished_.covers(first.after)) ready.push_back(&stream);
  }
  return ready.empty() ? nullptr : ready[random_() % ready.size()];
}

void Scheduler::serve() {
  Lock lock(mutex_);
  for (;;) {
    if (Stream* stream = choose()) {
      stream->busy = true;
      if (stream->queue.front().work.may_block) {
        std::thread([this, stream] {
          Lock own_lock(mutex_);
          run_first(*stream, own_lock);
        }).detach();
      } else {
        run_first(*stream, lock);
      }
    } else if (const uint64_t seen = tickets_; seen == released_) {
      work_changed_.wait(lock);
    } else if (work_changed_.wait_for(lock, kPatience) == std::cv_status::timeout) {
      if (seen == tickets_) released_ = seen;
    }
  }
}

// The lock is let go while the work runs.
void Scheduler::run_first(Stream& stream, Lock& lock) {
  const Operation& operation = stream.queue.front();
  try {
    if (error_ == cudaSuccess) {
      lock.unlock();
      MemoryView memory(stream.device);
      operation.work.run(memory);
      Footprint footprint = memory.footprint();
      lock.lock();
      history_.add({operation.work.name, stream.id, operation.after, std::move(footprint)});
    }
  } catch (const Fault& fault) {
    if (!lock.owns_lock()) lock.lock();
    report(fault.what() + ("; in " + operation.work.name));
    if (error_ == cudaSuccess) error_ = fault.code;
  }
  stream.queue.pop_front();
  stream.busy = false;
  finished_.advance(stream.id);
  work_changed_.notify_one();
  work_finished_.notify_all();
}

// Never destroyed, because its thread never ends.
Scheduler& scheduler() {
  static auto* const instance = new Scheduler;
  return *instance;
}

int& current_device() {
  thread_local int device = 0;
  return device;
}

}  // namespace gpusim
