// Where a run happens: the machine or the launcher's hosts, the user's choices about it, and what
// follows for each group of workers.
#pragma once

#include "tool/cases/machine/rank_map.hpp"
#include "tool/cases/workers.hpp"
#include "tool/transport/shared_region.hpp"

namespace ringbench {

class Cluster;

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
  // Looks for GPUs, unless the CPU was chosen: on each of a launcher's ranks, or else in a
  // short-lived child if `known` does not have them. On sm_90, "auto" then tries the wgmma kernel.
  explicit Site(Choices choices, const std::optional<Survey>& known = {});

  DeviceKind device() const { return device_; }
  const Host& host() const { return host_; }  // the coordinator's
  const Survey& survey() const { return survey_; }
  int gpu_count() const { return static_cast<int>(survey_.gpus.usable.size()); }
  const std::string& kernel() const { return kernel_; }

  // How many processes a launcher started, if one did.
  std::optional<int> launched_ranks() const;

  // Fails if "auto" came to the CPU on a cluster, where that is a broken job rather than a choice.
  void require_intended_device() const;

  // Fails if so many ranks would use NCCL, but the one that the user named does not load.
  void require_given_nccl(int ranks) const;

  // Why this device, and anything about it that the user would not expect.
  std::vector<std::string> remarks(int most_ranks) const;

  // Threads are the same for every rank count of a run, so they depend on the largest.
  Placement place(int ranks, int most_ranks) const;

  // The kernel that a case which can run will get in each pass. wgmma does not take them all.
  std::string kernel_for(const Case& c) const;
  std::string backward_kernel_for(const Case& c) const;  // empty without a backward pass

  // Why a case that is sound in itself cannot run here, if it cannot.
  std::optional<std::string> why_unsupported(const Case& c, const Placement& placement) const;
  std::optional<std::string> lack_of_memory(const std::vector<double>& bytes_by_rank,
                                            const NcclPeers& peers = {}) const;

  std::unique_ptr<Workers> start(int ranks, const Placement& placement,
                                 std::function<void()> tick) const;

  Context context(std::vector<std::string> argv) const;

 private:
  RankMap find_seats(const std::optional<Survey>& known) const;
  cuda::WgmmaUse choose_wgmma(const std::optional<Survey>& known);
  std::vector<std::string> warnings() const;
  bool suits_nccl(int ranks) const;
  TransportKind host_transport() const;
  std::optional<std::string> why_unsupported(int ranks, const Placement& placement) const;
  std::unique_ptr<WorkerGroup> form_group(int ranks, const Placement& placement) const;

  Choices choices_;
  Host host_;
  Cluster* cluster_;  // null in a plain run
  RankMap roster_;
  Survey survey_;
  DeviceKind device_ = DeviceKind::cpu;
  cuda::WgmmaUse wgmma_ = cuda::WgmmaUse::never;
  std::string kernel_;
};

}  // namespace ringbench
