// A channel through files in a folder that all hosts share. It needs neither MPI nor a port, and
// only the user who runs the job can write to it.
#pragma once

#include <memory>

#include "tool/launch/cluster/channel.hpp"

namespace ringbench {

// Rank 0 makes `folder`, in place of one that a killed run left, and removes it on closing. It must
// hear from a rank before it sends to it. If a live job has the folder, a rank refuses to go on,
// and `clash_advice` ends its error.
std::unique_ptr<Channel> make_folder_channel(const std::string& folder, int rank, int ranks,
                                             const std::string& clash_advice);

}  // namespace ringbench
