#include "tests/gpusim/nccl/communicator.hpp"

#include "tests/gpusim/runtime/api.hpp"

namespace gpusim::nccl {
namespace {

using std::to_string;

std::mutex message_mutex;
std::string latest_message;

ncclResult_t remember(const Error& error) {
  const std::scoped_lock lock(message_mutex);
  latest_message = error.what();
  return error.code;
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

Communicator::Communicator(const std::string& name, int rank, int ranks, bool blocking)
    : shared_(new Shared{Mesh(name, rank, ranks)}),
      device_(current_device()),
      blocking_(blocking) {}

ncclResult_t Communicator::join() {
  joiner_ = std::jthread([this] {
    try {
      shared_->mesh.connect(machine().gpus[device_]);
      shared_->state = ncclSuccess;
    } catch (const Error& error) {
      shared_->state = publish(error);
    } catch (const Aborted&) {
      shared_->state = ncclRemoteError;
    }
  });
  if (!blocking_) return defer([] { return true; });
  joiner_.join();
  return shared_->state;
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
  if (call.kind == Call::Kind::all_reduce && !modelled) {
    throw Error(ncclInvalidArgument,
                "not modelled: any all-reduce but the sum or maximum of floats");
  }
  if (scheduler().device_of(stream) != device_) {
    throw Error(ncclUnhandledCudaError, "the stream is not on the communicator's device");
  }
}

ncclResult_t Communicator::launch(std::vector<Call> calls, cudaStream_t stream) {
  const auto step = [this, calls = std::move(calls), stream] {
    enqueue(calls, stream);
    return true;
  };
  if (!blocking_) return defer(step);
  step();
  return ncclSuccess;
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
}

ncclResult_t Communicator::finalize() {
  require_idle();
  if (std::exchange(finalized_, true)) {
    throw Error(ncclInvalidArgument, "the communicator is finalized twice");
  }
  if (!blocking_) return defer([this] { return scheduler().poll(last_group_); });
  drain();
  return ncclSuccess;
}

void Communicator::drain() const { scheduler().wait(last_group_); }

}  // namespace gpusim::nccl
