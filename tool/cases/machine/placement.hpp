// Places a number of ranks on a platform: their transport and threads, and the workers themselves.
#pragma once

#include "tool/cases/machine/platform.hpp"
#include "tool/cases/workers.hpp"

namespace ringbench {

// Every rank count of a run gets the same number of threads, so that depends on `most_ranks`.
Placement place_ranks(const Platform& platform, int ranks, int most_ranks);

// Why a case that is valid in itself cannot run with this placement, if it cannot.
std::optional<std::string> why_unsupported(const Platform& platform, const Case& c,
                                           const Placement& placement);

// Fails if so many ranks would use NCCL, but the library that the user named does not load.
void require_given_nccl(const Platform& platform, int ranks);

// Starts a worker for each rank, with its device open and its transport connected. `tick` is called
// several times a second while the coordinator waits for them.
std::unique_ptr<Workers> start_workers(const Platform& platform, int ranks,
                                       const Placement& placement, std::function<void()> tick = {});

// Starts workers that open no device and are not pinned, for a user's function.
std::unique_ptr<Workers> start_bare_workers(const Platform& platform, int ranks,
                                            std::function<void()> tick);

// Why there are not that many processes, if there are not.
std::optional<std::string> lack_of_processes(const Platform& platform, int ranks);

// Only CPU ranks that have cores of their own are pinned.
std::vector<int> pinned_cpus(const Platform& platform, int rank, const Placement& placement);

}  // namespace ringbench
