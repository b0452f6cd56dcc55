// The functions of libnccl.so.2.
//
// This stand-in works across processes, and refuses these mistakes:
// - Two ranks are on one GPU.
// - A send and its receive differ in count or type.
// - A collective's buffers overlap without being in place.
// - A non-blocking communicator is called while it is still busy.
// - A communicator is aborted during another thread's call.
// - A call would open a context on another GPU.
// - The GPU lacks the memory for a peer's buffers, which is 384 MiB for a peer on the same host.
//
// A blocked send, a dead peer and a dead link all hang until ncclCommAbort.
//
// NCCL_HOSTID, NCCL_COMM_ID, NCCL_COMM_BLOCKING, NCCL_MIN_CTAS, NCCL_MAX_CTAS and
// NCCL_CGA_CLUSTER_SIZE have their usual meanings.
#include <cstdio>
#include <cstring>
#include <random>

#include "tests/gpusim/nccl/communicator.hpp"
#include "tests/gpusim/runtime/api.hpp"

using namespace gpusim;
using namespace gpusim::nccl;

struct ncclComm : Communicator {
  using Communicator::Communicator;
};

namespace {

constexpr std::string_view kIdPrefix = "gpusim-nccl-";

struct OpenGroup {
  int depth = 0;
  ncclResult_t error = ncclSuccess;  // of any of its calls, which voids the others
  ncclComm_t comm = nullptr;
  cudaStream_t stream = nullptr;
  std::vector<Call> calls;
};
thread_local OpenGroup group;

ncclResult_t guarded(const std::function<ncclResult_t()>& body) {
  try {
    return body();
  } catch (const Error& error) {
    return publish(error);
  } catch (const Fault& fault) {
    return publish({ncclUnhandledCudaError, fault.what()});
  }
}

ncclComm& checked(ncclComm_t comm) {
  if (comm == nullptr) throw Error(ncclInvalidArgument, "the communicator is null");
  return *comm;
}

// A call outside a group is a group of its own.
ncclResult_t post(const Call& call, ncclComm_t comm, cudaStream_t stream) {
  ncclGroupStart();
  const ncclResult_t result = guarded([&] {
    checked(comm).check(call, stream);
    if (!group.calls.empty() && (group.comm != comm || group.stream != stream)) {
      throw Error(ncclInvalidUsage, "not modelled: a group over several communicators or streams");
    }
    group.comm = comm;
    group.stream = stream;
    group.calls.push_back(call);
    return ncclSuccess;
  });
  if (result != ncclSuccess) group.error = result;
  const ncclResult_t launched = ncclGroupEnd();
  return result != ncclSuccess ? result : launched;
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) {
  *version = library_version();
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  std::random_device random;
  std::string name(kIdPrefix);
  if (const char* fixed = std::getenv("NCCL_COMM_ID")) {
    name += fixed;  // NCCL then makes the same id every time
  } else {
    name += std::to_string(random()) + "-" + std::to_string(random());
  }
  name.copy(id->internal, sizeof(id->internal) - 1);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  return guarded([&] {
    const std::string name(id.internal, strnlen(id.internal, sizeof(id.internal)));
    if (const cudaError_t error = api_call([] {}); error != cudaSuccess) {
      throw Error(ncclUnhandledCudaError, cudaGetErrorString(error));
    }
    const Settings settings = settings_of(config);
    if (!name.starts_with(kIdPrefix)) {
      throw Error(ncclInvalidArgument, "the id does not come from ncclGetUniqueId");
    }
    if (rank < 0 || rank >= ranks) {
      throw Error(ncclInvalidArgument,
                  "there is no rank " + std::to_string(rank) + " of " + std::to_string(ranks));
    }
    if (std::getenv("NCCL_DEBUG") != nullptr) {  // NCCL logs to standard output
      std::printf("NCCL version %d\n", library_version());
      std::fflush(stdout);
    }
    *comm = new ncclComm(name, rank, ranks, settings);
    return (*comm)->join();
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  return guarded([&] {
    *state = checked(comm).poll();
    return ncclSuccess;
  });
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return guarded([&] { return checked(comm).finalize(); });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  return guarded([&] {
    comm->require_idle();
    comm->drain();
    delete comm;
    return ncclSuccess;
  });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  return guarded([&] {
    comm->abort();
    delete comm;
    return ncclSuccess;
  });
}

ncclResult_t ncclGroupStart() {
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  return guarded([] {
    if (group.depth == 0) throw Error(ncclInvalidUsage, "ncclGroupEnd without ncclGroupStart");
    if (--group.depth > 0) return ncclSuccess;
    OpenGroup ended = std::exchange(group, {});
    if (ended.error != ncclSuccess || ended.calls.empty()) return ended.error;
    return ended.comm->launch(std::move(ended.calls), ended.stream);
  });
}

ncclResult_t ncclSend(const void* source, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return post({Call::Kind::send, source, nullptr, count, type, peer}, comm, stream);
}

ncclResult_t ncclRecv(void* target, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return post({Call::Kind::receive, nullptr, target, count, type, peer}, comm, stream);
}

ncclResult_t ncclAllReduce(const void* source, void* target, size_t count, ncclDataType_t type,
                           ncclRedOp_t reduction, ncclComm_t comm, cudaStream_t stream) {
  return post({Call::Kind::all_reduce, source, target, count, type, 0, reduction}, comm, stream);
}

ncclResult_t ncclAllGather(const void* source, void* target, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  return post({Call::Kind::all_gather, source, target, count, type}, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* source, void* target, size_t count, ncclDataType_t type,
                               ncclRedOp_t reduction, ncclComm_t comm, cudaStream_t stream) {
  return post({Call::Kind::reduce_scatter, source, target, count, type, 0, reduction}, comm,
              stream);
}

const char* ncclGetErrorString(ncclResult_t result) {
  constexpr const char* kTexts[] = {"no error",       "unhandled CUDA error", "system error",
                                    "internal error", "invalid argument",     "invalid usage",
                                    "remote error",   "operation in progress"};
  return result <= ncclInProgress ? kTexts[result] : "unknown result code";
}

const char* ncclGetLastError(ncclComm_t) { return last_message(); }
