// NCCL, loaded at run time. The little of its interface that is used has not changed since 2.14,
// and is declared here so that a build needs no nccl.h; a test holds it against the real header.
#pragma once

#include <array>
#include <string>

namespace ringbench::nccl {

constexpr int kOldestVersion = 21400;  // the first with non-blocking communicators

enum Result : int { kSuccess = 0, kInProgress = 7 };
enum Type : int { kBytes = 1, kFloat = 7 };
enum Reduction : int { kSum = 0, kMax = 2 };

using Communicator = void*;
using Stream = void*;

struct Id {
  std::array<char, 128> bytes;
};

// What NCCL_CONFIG_INITIALIZER gives in 2.14. Later versions read `size` bytes and default the
// rest.
struct Config {
  size_t size = sizeof(Config);
  unsigned magic = 0xcafebeef;
  unsigned version = kOldestVersion;
  int blocking = 0;
  int padding = INT32_MIN;  // the next version's field, unset
};

struct Api {
  // `library_path` is a file or folder that the user gave, or empty.
  explicit Api(const std::string& library_path);

  std::string path;
  std::string version;

  Result (*get_unique_id)(Id*) = nullptr;
  Result (*init)(Communicator*, int ranks, Id, int rank, Config*) = nullptr;
  Result (*async_error)(Communicator, Result*) = nullptr;
  Result (*group_start)() = nullptr;
  Result (*group_end)() = nullptr;
  Result (*send)(const void*, size_t, Type, int peer, Communicator, Stream) = nullptr;
  Result (*receive)(void*, size_t, Type, int peer, Communicator, Stream) = nullptr;
  Result (*all_reduce)(const void*, void*, size_t, Type, Reduction, Communicator, Stream) = nullptr;
  Result (*abort)(Communicator) = nullptr;
  const char* (*error_text)(Result) = nullptr;
  const char* (*last_error)(Communicator) = nullptr;

  // Lets kInProgress pass. `doing` completes "NCCL failed while ...".
  void check(Result result, const char* doing) const;

  // For rank 0, which must stay alive until all have joined.
  Id make_id() const;
};

}  // namespace ringbench::nccl
