// Ranks as threads of one process, each with a CPU device and the shared-memory transport.
#pragma once

#include <future>

#include "tool/run/rank.hpp"
#include "tool/transport/shm_transport.hpp"

namespace ringbench {

// Rethrows what a rank throws.
inline void on_each_rank(int ranks, const std::function<void(const Rank&)>& body,
                         double timeout_seconds = 60) {
  const SharedRegion region(ranks);
  std::vector<std::future<void>> threads(ranks);
  for (int index = 0; index < ranks; ++index) {
    threads[index] = std::async(std::launch::async, [&, index] {
      const Watch watch{region.board(), index, timeout_seconds};
      const auto device = make_cpu_device("auto", 1, watch);
      const auto transport = make_shm_transport(region, *device, watch);
      body({index, ranks, *device, *transport});
    });
  }
  for (std::future<void>& thread : threads) thread.get();
}

}  // namespace ringbench
