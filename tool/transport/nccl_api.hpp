// NCCL, loaded at run time. The little of its interface that is used is declared here, so that a
// build needs no nccl.h; a test holds it against the real header.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace ringbench::nccl {

// Versions are as ncclGetVersion gives them.
constexpr int kOldestVersion = 21400;  // the first with ncclCommInitRankConfig

// A channel is one of a communicator's parallel lanes, and runs as one block. Every communicator
// gets at most this many, which is also the most that NCCL had before it could be told.
constexpr int kChannels = 32;

enum Result : int { kSuccess = 0, kInProgress = 7 };
enum Type : int { kBytes = 1, kFloat = 7 };
enum Reduction : int { kSum = 0, kMax = 2 };

using Handle = void*;  // of a communicator
using Stream = void*;

struct Id {
  std::array<char, 128> bytes;
};

// What the ranks of a run need to find each other.
struct Ids {
  Id all_ranks{};
  std::vector<int> hosts;   // each rank's host, numbered from 0; empty if there is only one
  std::vector<Id> by_host;  // made for the hosts that have a communicator of their own

  // The ranks that share this one's host, in order, if they have a communicator of their own. They
  // do if they are several, and not all.
  std::vector<int> host_group(int rank) const;
};

// ncclConfig_t as of 2.17. An older NCCL reads it as far as `blocking`, and a later one defaults
// the fields that it has added.
struct Config {
  static constexpr int kUnset = INT32_MIN;

  size_t size = sizeof(Config);
  unsigned magic = 0xcafebeef;
  unsigned version = 21700;
  int blocking = kUnset;
  int cga_cluster_size = kUnset;
  int min_ctas = kUnset;
  int max_ctas = kUnset;
  const char* net_name = nullptr;
};

struct Api {
  // `library_path` is a file or folder that the user gave, or empty.
  explicit Api(const std::string& library_path);

  std::string path;
  std::string version;
  int version_code = 0;

  Result (*get_unique_id)(Id*) = nullptr;
  Result (*init)(Handle*, int ranks, Id, int rank, Config*) = nullptr;
  Result (*async_error)(Handle, Result*) = nullptr;
  Result (*group_start)() = nullptr;
  Result (*group_end)() = nullptr;
  Result (*send)(const void*, size_t, Type, int peer, Handle, Stream) = nullptr;
  Result (*receive)(void*, size_t, Type, int peer, Handle, Stream) = nullptr;
  Result (*all_reduce)(const void*, void*, size_t, Type, Reduction, Handle, Stream) = nullptr;
  // These two count the elements of one rank's part.
  Result (*all_gather)(const void*, void*, size_t, Type, Handle, Stream) = nullptr;
  Result (*reduce_scatter)(const void*, void*, size_t, Type, Reduction, Handle, Stream) = nullptr;
  Result (*abort)(Handle) = nullptr;
  const char* (*error_text)(Result) = nullptr;
  const char* (*last_error)(Handle) = nullptr;

  // Lets kInProgress pass. `doing` completes "NCCL failed while ...".
  void check(Result result, const char* doing) const;

  // For one process, which must stay alive until all ranks have joined. make_ids() takes each
  // rank's host, numbered from 0.
  Id make_id() const;
  Ids make_ids(const std::vector<int>& hosts) const;
};

}  // namespace ringbench::nccl
