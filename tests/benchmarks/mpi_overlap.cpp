// Shows that transfers over MPI advance while a kernel runs: mpirun -n 2 ringbench-mpi-overlap
// Two ranks swap a block, first alone and then beside a kernel that never calls MPI. It exits 1
// unless the whole block has arrived by the time the kernel ends.
#include <algorithm>
#include <cstdio>

#include "tool/base/clock.hpp"
#include "tool/device/cpu_device.hpp"
#include "tool/launch/cluster/control_thread.hpp"
#include "tool/launch/cluster/launcher.hpp"
#include "tool/launch/cluster/mpi_channel.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

constexpr int64_t kBytes = 64 << 20;

struct Times {
  double transfer = 0;  // each in seconds from the start
  double kernel = 0;
};

Times swap_beside_kernel(int rank, Device& device, Transport& transport, double kernel_seconds) {
  std::vector<char> outgoing(kBytes, static_cast<char>(1 + rank));
  std::vector<char> incoming(kBytes, 0);
  float barrier = 0;
  transport.exchange({{TransferKind::all_max, -1, &barrier, sizeof barrier}});
  device.finish();

  Times times;
  const Stopwatch clock;
  transport.exchange({{TransferKind::send, 1 - rank, outgoing.data(), kBytes},
                      {TransferKind::receive, 1 - rank, incoming.data(), kBytes}});
  device.call_on_transfer_queue([&] { times.transfer = clock.seconds(); });
  while (clock.seconds() < kernel_seconds) {
    cpu::measure_flops(DType::bf16, {&instruction_set_named("auto")}, 0.01);
  }
  times.kernel = clock.seconds();
  device.finish();
  if (std::ranges::count(incoming, 2 - rank) != kBytes) fail("the block arrived damaged");
  return times;
}

bool overlaps(int rank, MpiChannel& channel) {
  std::vector<Progress> board(2);
  const Watch watch{board, rank};
  const auto device = make_cpu_device("auto", 1, watch);
  const auto transport = channel.transport({0, 1}, 0, *device, watch);
  swap_beside_kernel(rank, *device, *transport, 0);  // connects
  const Times alone = swap_beside_kernel(rank, *device, *transport, 0);
  const Times both =
      swap_beside_kernel(rank, *device, *transport, std::max(0.5, 10 * alone.transfer));
  std::puts(text("rank {}: {} each way takes {} alone; beside a kernel of {} it is over after {}",
                 rank, bytes_text(kBytes), duration_text(alone.transfer),
                 duration_text(both.kernel), duration_text(both.transfer))
                .c_str());
  return both.transfer < both.kernel;
}

}  // namespace
}  // namespace ringbench

int main() try {
  using namespace ringbench;
  const std::optional<Launcher> launcher = find_launcher();
  if (!launcher || launcher->processes != 2) refuse("start it with mpirun -n 2");
  static MpiChannel channel(2);
  static ControlThread control(channel, launcher->process, {.tick = [] {}});
  control.start();
  const bool overlapped = overlaps(launcher->process, channel);
  return control.close(true, 60) && overlapped ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  std::_Exit(3);
}
