#include "tool/cases/impl/impl_placement.hpp"

#include "tool/base/text.hpp"
#include "tool/cases/machine/memory_fit.hpp"
#include "tool/cases/machine/placement.hpp"
#include "tool/impl/support.hpp"

namespace ringbench {
namespace {

// What an interpreter that has imported PyTorch takes.
constexpr double kInterpreterBytes = 400 << 20;

std::optional<std::string> lack_of_memory_for_function(const Case& c, const Platform& platform) {
  // The outputs are about as large as the inputs, or without a backward pass a third of that.
  const double inputs = input_bytes(c) * c.groups * c.micro_batches;
  const double outputs = c.backward ? inputs : inputs / 3;
  // A rank has its inputs in shared memory and as tensors, and its outputs also as a message.
  std::vector<double> bytes(c.world_size(),
                            kInterpreterBytes + (2 * inputs + 4 * outputs) / c.world_size());
  bytes.front() += 2 * outputs;  // The coordinator judges the whole of them.
  return lack_of_host_memory(platform.hosts.ranks, bytes);
}

}  // namespace

void place_function(ScheduledJob& s, const Platform& platform, int most_ranks) {
  const Case& c = s.job.c;
  s.skip = why_no_function_runs(c);
  s.placement = place_ranks(platform, c.world_size(), most_ranks);
  s.placement.transport = platform.on_gpus() ? TransportKind::nccl : TransportKind::gloo;
  s.placement.kernel = "pytorch";
  if (c.backward) s.placement.backward_kernel = s.placement.kernel;
  if (!s.skip) s.skip = lack_of_processes(platform, c.world_size());
  if (!s.skip && platform.on_gpus() && s.placement.oversubscribed &&
      !platform.options.nccl_share_gpus) {
    s.skip = text(
        "NCCL needs a GPU for each of {} ranks, and there {} {}; see --nccl-share-gpus "
        "and --device cpu",
        c.world_size(), platform.hosts.gpu_count() == 1 ? "is" : "are", platform.hosts.gpu_count());
  }
  if (!s.skip) s.skip = lack_of_memory_for_function(c, platform);
}

}  // namespace ringbench
