// Where a run happens: the machine, the user's choices about it, and what follows for each group
// of workers.
#pragma once

#include "tool/run/host.hpp"
#include "tool/run/workers.hpp"

namespace ringbench {

// Unset is "auto".
struct Choices {
  std::optional<DeviceKind> device;
  std::optional<TransportKind> transport;
  std::string kernel = "auto";
  std::optional<int> threads;
  double timeout_seconds = 60;
  std::string nccl_path;
  bool nccl_share_gpus = false;
};

class Site {
 public:
  // Looks for GPUs, in a short-lived child, unless the CPU was chosen or `known` has them.
  explicit Site(Choices choices, const std::optional<Survey>& known = {});

  DeviceKind device() const { return device_; }
  const Host& host() const { return host_; }
  const Survey& survey() const { return survey_; }
  int gpu_count() const { return static_cast<int>(survey_.gpus.usable.size()); }
  const std::string& kernel() const { return kernel_; }

  // Why this device, and anything about it that the user would not expect.
  std::vector<std::string> remarks(int most_ranks) const;

  // Threads are the same for every rank count of a run, so they depend on the largest.
  Placement place(int ranks, int most_ranks) const;

  // Why a case that is sound in itself cannot run here, if it cannot.
  std::optional<std::string> obstacle(const Case& c, const Placement& placement) const;
  std::optional<std::string> lack_of_memory(const std::vector<double>& bytes_by_rank) const;

  std::unique_ptr<Workers> start(int ranks, const Placement& placement,
                                 std::function<void()> tick) const;

  Context context(std::vector<std::string> argv) const;

 private:
  void configure(Spawn& spawn, const Placement& placement) const;

  Choices choices_;
  Host host_;
  Survey survey_;
  DeviceKind device_ = DeviceKind::cpu;
  std::string kernel_;
};

std::string utc_now();  // ISO 8601

}  // namespace ringbench
