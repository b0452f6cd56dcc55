#include "tests/gpusim/nccl/communicator.hpp"

#include "tests/gpusim/memory/allocations.hpp"
#include "tests/gpusim/runtime/api.hpp"

namespace gpusim::nccl {
namespace {

using std::to_string;

std::mutex message_mutex;
std::string latest_message;

std::mutex launches_mutex;
std::vector<KernelLaunch> launches;

std::atomic<uint64_t> all_buffer_bytes = 0;  // of this process's communicators

ncclResult_t remember(const Error& error) {
  const std::scoped_lock lock(message_mutex);
  latest_message = error.what();
  return error.code;
}

std::chrono::duration<double> seconds_in(const char* variable) {
  const char* text = std::getenv(variable);
  return std::chrono::duration<double>(text != nullptr ? std::strtod(text, nullptr) : 0);
}

}  // namespace

ncclResult_t publish(const Error& error) {
  report(std::string("NCCL: ") + error.what());
  return remember(error);
}

const char* last_message() {
  thread_local std::string copy;
  const std::scoped_lock lock(message_mutex);
  copy = latest_message;
  return copy.c_str();
}

std::vector<KernelLaunch> take_kernel_launches() {
  const std::scoped_lock lock(launches_mutex);
  return std::exchange(launches, {});
}

Communicator::Communicator(const std::string& name, int rank, int ranks, const Settings& settings)
    : shared_(new Shared{Mesh(name, rank, ranks)}),
      bootstrap_(name + "-bootstrap", rank, ranks),
      device_(current_device()),
      settings_(settings) {}

Communicator::~Communicator() { all_buffer_bytes -= buffer_bytes_; }

ncclResult_t Communicator::join() {
  const auto connect = [this] {
    std::this_thread::sleep_for(seconds_in("RINGBENCH_SIM_JOIN_SECONDS"));
    shared_->mesh.connect(machine().gpus[device_]);
    bootstrap_.connect(machine().gpus[device_]);
  };
  return start(connect, [] {});
}

// `connect` may wait for peers. `finish` follows on the caller's thread if that succeeds.
ncclResult_t Communicator::start(std::function<void()> connect, std::function<void()> finish) {
  check_context();
  const auto try_to_connect = [this, connect = std::move(connect)] {
    try {
      connect();
      shared_->state = ncclSuccess;
    } catch (const Error& error) {
      shared_->state = publish(error);
    } catch (const Aborted&) {
      shared_->state = ncclRemoteError;
    }
  };
  if (!settings_.blocking) {
    shared_->state = ncclInProgress;
    connector_ = std::jthread(try_to_connect);
    return defer([finish = std::move(finish)] {
      finish();
      return true;
    });
  }
  in_blocking_call_ = true;
  try_to_connect();
  in_blocking_call_ = false;
  const ncclResult_t state = shared_->state;
  if (state == ncclSuccess) finish();
  return state;
}

// NCCL ends by selecting the device that its thread began with, and a new thread begins with 0. Up
// to 2.23 that includes the thread that a non-blocking communicator starts.
void Communicator::check_context() const {
  const bool on_new_thread = !settings_.blocking && library_version() < 22400;
  const int selected = on_new_thread ? 0 : current_device();
  if (selected == device_) return;
  throw Error(ncclUnhandledCudaError, "stray context: a communicator of GPU " + to_string(device_) +
                                          " opens one on GPU " + to_string(selected));
}

ncclResult_t Communicator::defer(std::function<bool()> step) {
  deferred_ = std::move(step);
  idle_polls_ = 1 + static_cast<int>(machine().seed % 2);
  return ncclInProgress;
}

ncclResult_t Communicator::poll() {
  const ncclResult_t state = shared_->state;
  if (state != ncclSuccess || !deferred_) return state;
  if (idle_polls_-- > 0 || !deferred_()) return ncclInProgress;
  deferred_ = nullptr;
  return ncclSuccess;
}

void Communicator::require_idle() {
  const ncclResult_t state = shared_->state;
  const bool failed = state != ncclSuccess && state != ncclInProgress;
  if (!deferred_ || failed) return;
  throw Error(ncclInvalidArgument,
              "the communicator is used before ncclCommGetAsyncError has reported success");
}

void Communicator::check(const Call& call, cudaStream_t stream) {
  require_idle();
  if (const ncclResult_t state = shared_->state; state != ncclSuccess) {
    throw Error(state, "the communicator has failed, and can only be aborted");
  }
  if (finalized_) throw Error(ncclInvalidArgument, "the communicator is finalized");
  if (call.peer < 0 || call.peer >= shared_->mesh.ranks()) {
    throw Error(ncclInvalidArgument, "there is no rank " + to_string(call.peer));
  }
  if (call.type > ncclBfloat16) {
    throw Error(ncclInvalidArgument, "not modelled: type " + to_string(call.type));
  }
  const bool modelled =
      call.type == ncclFloat32 && (call.reduction == ncclSum || call.reduction == ncclMax);
  if (call.is_collective() && call.kind != Call::Kind::all_gather && !modelled) {
    throw Error(ncclInvalidArgument,
                "not modelled: any reduction but the sum or maximum of floats");
  }
  check_overlap(call);
  if (scheduler().device_of(stream) != device_) {
    throw Error(ncclUnhandledCudaError, "the stream is not on the communicator's device");
  }
}

// The one part may lie within the whole only as the rank's own.
void Communicator::check_overlap(const Call& call) const {
  const bool gathers = call.kind == Call::Kind::all_gather;
  if (!gathers && call.kind != Call::Kind::reduce_scatter) return;
  const uint64_t part = address_of(gathers ? call.source : call.target);
  const uint64_t whole = address_of(gathers ? call.target : call.source);
  const Mesh& mesh = shared_->mesh;
  const bool apart = part + call.bytes() <= whole || whole + mesh.ranks() * call.bytes() <= part;
  if (apart || part == whole + mesh.rank() * call.bytes()) return;
  throw Error(ncclInvalidArgument, "a collective's buffers overlap, and are not in place");
}

ncclResult_t Communicator::launch(std::vector<Call> calls, cudaStream_t stream) {
  const std::set<Channel> channels = new_channels(calls);
  const auto finish = [this, calls = std::move(calls), stream] { enqueue(calls, stream); };
  if (!channels.empty()) return start([this, channels] { bootstrap_.meet(channels); }, finish);
  if (settings_.blocking) {
    check_context();
    finish();
    return ncclSuccess;
  }
  return defer([finish] {
    finish();
    return true;
  });
}

std::set<Channel> Communicator::new_channels(const std::vector<Call>& calls) {
  std::set<Channel> channels;
  const int rank = shared_->mesh.rank();
  for (const Call& call : calls) {
    if (!call.is_collective()) {
      const bool sends = call.kind == Call::Kind::send;
      const Channel channel{call.peer, sends ? Direction::out : Direction::in};
      if (call.peer == rank || !connected_.insert(channel).second) continue;
      if (!sends) reserve_buffers(call.peer);
      channels.insert(channel);
    } else if (connected_collectives_.insert(call.kind).second) {
      for (int peer = 0; peer < shared_->mesh.ranks(); ++peer) {
        channels.insert({{peer, Direction::out}, {peer, Direction::in}});
      }
    }
  }
  return channels;
}

// A peer on the same host takes 12 MiB on each of its channels. The memory is only counted, and
// not at all on a GPU that is smaller than any real one.
void Communicator::reserve_buffers(int peer) {
  const Topology topology = topology_of(shared_->mesh, settings_);
  if (topology.hosts[peer] != topology.hosts[topology.rank]) return;
  if (machine().memory_bytes < uint64_t{1} << 30) return;
  const uint64_t bytes = channels_per_peer(topology) * (uint64_t{12} << 20);
  if (bytes_in_use(device_) + all_buffer_bytes + bytes > machine().memory_bytes) {
    throw Error(ncclUnhandledCudaError, "out of memory for the buffers of rank " + to_string(peer));
  }
  buffer_bytes_ += bytes;
  all_buffer_bytes += bytes;
}

// A communicator's groups run in the order of their launch, whatever their streams.
void Communicator::enqueue(const std::vector<Call>& calls, cudaStream_t stream) {
  const auto run = [shared = shared_, calls](MemoryView& memory) {
    try {
      run_group(calls, shared->mesh, memory);
    } catch (const Error& error) {
      shared->state = remember(error);
      fail(cudaErrorLaunchFailure, "%s", error.what());
    } catch (const Aborted&) {
      shared->state = ncclRemoteError;
    }
  };
  scheduler().order_after(stream, last_group_);
  scheduler().enqueue(stream, {.name = "an NCCL group", .run = run, .may_block = true});
  last_group_ = scheduler().end_of_stream(stream);

  KernelLaunch launch{.ranks = shared_->mesh.ranks(),
                      .blocks = blocks_of(calls, topology_of(shared_->mesh, settings_))};
  const bool has_clusters = machine().chip.architecture >= 90 && settings_.cluster_size > 0;
  if (has_clusters && launch.blocks % settings_.cluster_size == 0) {
    launch.cluster_size = settings_.cluster_size;
  }
  if (settings_.blocking) launch.thread = std::this_thread::get_id();
  const std::scoped_lock lock(launches_mutex);
  launches.push_back(launch);
}

ncclResult_t Communicator::finalize() {
  require_idle();
  if (std::exchange(finalized_, true)) {
    throw Error(ncclInvalidArgument, "the communicator is finalized twice");
  }
  if (!settings_.blocking) return defer([this] { return scheduler().poll(last_group_); });
  drain();
  return ncclSuccess;
}

// Its own kernels end at once, but only when their stream has got as far as them.
void Communicator::abort() {
  if (in_blocking_call_) {
    throw Error(ncclInvalidUsage, "the communicator is aborted while another thread is in a call");
  }
  shared_->mesh.abort();
  bootstrap_.abort();
  drain();
  std::this_thread::sleep_for(seconds_in("RINGBENCH_SIM_ABORT_SECONDS"));
}

void Communicator::drain() const { scheduler().wait(last_group_); }

}  // namespace gpusim::nccl
