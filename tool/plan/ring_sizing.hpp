// Finds what a rank's memory depends on in each pass of a ring, without making the pass's steps.
// This follows ring_schedule.cpp, and a property test holds the two together.
#pragma once

#include "tool/plan/ring_pieces.hpp"

namespace ringbench {

// Visiting blocks take turns in this many buffers, and so do their gradients in that many.
constexpr int kVisitingSlots = 2;
constexpr int kGradientSlots = 3;

// A step is a hop. `block_sizes` orders the owners' blocks by the room that they take.
Sizing forward_sizing(const RingRoute& route, std::span<const int64_t> block_sizes, int place);

// A step is a turn, and the one after the last turn finishes the pass. `t` are the rank's tensors.
Sizing backward_sizing(const RingRoute& route, const RingPieces& pieces, const Halving& halving,
                       const Tensors& t, int place);

}  // namespace ringbench
