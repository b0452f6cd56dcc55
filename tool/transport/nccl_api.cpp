#include "tool/transport/nccl_api.hpp"

#include "tool/device/library.hpp"
#include "tool/problem/errors.hpp"

namespace ringbench::nccl {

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
  version = text("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);

  library.bind(get_unique_id, "ncclGetUniqueId");
  library.bind(init, "ncclCommInitRankConfig");
  library.bind(async_error, "ncclCommGetAsyncError");
  library.bind(group_start, "ncclGroupStart");
  library.bind(group_end, "ncclGroupEnd");
  library.bind(send, "ncclSend");
  library.bind(receive, "ncclRecv");
  library.bind(all_reduce, "ncclAllReduce");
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

}  // namespace ringbench::nccl
