#include "tool/transport/nccl_api.hpp"

#include <algorithm>

#include "tool/device/library.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench::nccl {

std::vector<int> Ids::host_group(int rank) const {
  std::vector<int> group;
  for (int other = 0; other < std::ssize(hosts); ++other) {
    if (hosts[other] == hosts[rank]) group.push_back(other);
  }
  if (group.size() == 1 || group.size() == hosts.size()) return {};
  return group;
}

Api::Api(const std::string& library_path) {
  constexpr const char* kSoname = "libnccl.so.2";
  const Library library =
      library_path.empty() ? Library::find(kSoname, "nccl") : Library::at(library_path, kSoname);
  if (!library) {
    fail(
        "NCCL cannot be loaded ({}); install libnccl2, activate a Python environment that has "
        "PyTorch, or give --nccl PATH",
        library.problem());
  }
  path = library.path();

  Result (*get_version)(int*) = nullptr;
  library.bind(get_version, "ncclGetVersion");
  int code = 0;
  if (get_version(&code) != kSuccess || code < kOldestVersion) {
    fail("the NCCL at {} is older than 2.14; give a newer one with --nccl PATH", quote(path));
  }
  version_code = code;
  version = text("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);

  library.bind(get_unique_id, "ncclGetUniqueId");
  library.bind(init, "ncclCommInitRankConfig");
  library.bind(async_error, "ncclCommGetAsyncError");
  library.bind(group_start, "ncclGroupStart");
  library.bind(group_end, "ncclGroupEnd");
  library.bind(send, "ncclSend");
  library.bind(receive, "ncclRecv");
  library.bind(all_reduce, "ncclAllReduce");
  library.bind(all_gather, "ncclAllGather");
  library.bind(reduce_scatter, "ncclReduceScatter");
  library.bind(abort, "ncclCommAbort");
  library.bind(error_text, "ncclGetErrorString");
  library.bind(last_error, "ncclGetLastError");
}

void Api::check(Result result, const char* doing) const {
  if (result == kSuccess || result == kInProgress) return;
  const char* last = last_error(nullptr);
  const std::string_view detail = trim(last != nullptr ? last : "");
  fail("NCCL failed while {}: {}{}", doing, error_text(result),
       detail.empty() ? "" : text(" ({})", quote(detail)));
}

Id Api::make_id() const {
  Id id{};
  check(get_unique_id(&id), "making its id");
  return id;
}

// Each id holds a thread and a socket of this process until its ranks have joined, so none is made
// that will not be used.
Ids Api::make_ids(const std::vector<int>& hosts) const {
  Ids ids{.all_ranks = make_id(), .hosts = hosts};
  for (int rank = 0; rank < std::ssize(hosts); ++rank) {
    const std::vector<int> group = ids.host_group(rank);
    if (group.empty() || group.front() != rank) continue;
    ids.by_host.resize(std::max<size_t>(ids.by_host.size(), hosts[rank] + 1));
    ids.by_host[hosts[rank]] = make_id();
  }
  return ids;
}

}  // namespace ringbench::nccl
