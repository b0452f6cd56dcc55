// Puts a case of a user's function on a platform.
#pragma once

#include "tool/cases/schedule.hpp"
#include "tool/impl/messages.hpp"

namespace ringbench {

// Sets the placement, and `skip` if the case cannot run here or what ringbench itself holds for it
// does not fit. The function's own memory is not known.
void place_function(ScheduledJob& s, const Platform& platform, int most_ranks);

// Where each rank of a world runs. They meet at this port of rank 0.
std::vector<RankPlace> places_of(const Platform& platform, int world_size,
                                 const Placement& placement, int port);

}  // namespace ringbench
