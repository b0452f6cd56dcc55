// The calls between ncclGroupStart and ncclGroupEnd, which become one operation on a stream.
//
// Nothing is buffered: a send finishes only when its receive has started, which NCCL is free to
// demand at any size. Messages to a peer match in order and must agree in count and type.
#pragma once

#include "tests/gpusim/memory/view.hpp"
#include "tests/gpusim/nccl/mesh.hpp"

namespace gpusim::nccl {

struct Call {
  enum class Kind { send, receive, all_reduce, all_gather, reduce_scatter };

  Kind kind;
  const void* source;
  void* target;
  size_t count;  // in an all-gather or a reduce-scatter, of one rank's part
  ncclDataType_t type;
  int peer = 0;
  ncclRedOp_t reduction = ncclSum;

  bool is_collective() const { return kind != Kind::send && kind != Kind::receive; }
  size_t bytes() const {
    constexpr size_t kElementBytes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};  // by ncclDataType_t
    return count * kElementBytes[type];
  }
};

// Returns when every call is complete. Throws an Error if a peer's calls do not match.
void run_group(const std::vector<Call>& calls, Mesh& mesh, MemoryView& memory);

}  // namespace gpusim::nccl
