// The user's choice of how many multiprocessors kernels leave free beside NCCL's transfers.
#pragma once

#include <optional>

namespace ringbench::cuda {

// RINGBENCH_SPARE_SMS, if it is set. Refuses a value that a GPU with so many multiprocessors cannot
// honour.
std::optional<int> chosen_spare(int multiprocessors);

}  // namespace ringbench::cuda
