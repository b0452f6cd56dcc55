// A channel through files in a folder that all hosts share. It needs neither MPI nor a port, and
// only the user who runs the job can write to it.
#pragma once

#include <memory>

#include "tool/launch/cluster/channel.hpp"
#include "tool/launch/cluster/job_folders.hpp"

namespace ringbench {

// Rank 0's end. It must hear from a rank before it sends to it, and removes `folder` on closing.
std::unique_ptr<Channel> serve_in_folder(const JobFolder& folder, int ranks);

// Another rank's end. It finds its rank 0 among `folders`, and refuses to go on if a live job of
// the same name already has this rank.
std::unique_ptr<Channel> join_in_folder(JobFolders folders, int rank);

}  // namespace ringbench
