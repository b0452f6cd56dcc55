// Everything that can be put on a queue: each Launch, and the steps that some are made of.
#pragma once

#include "kernels/cuda/queue.hpp"
#include "kernels/cuda/variants.hpp"

namespace ringbench::cuda {

// attend.cpp
void enqueue(Queue& queue, const Attend& attend);
void enqueue(Queue& queue, const AttendNaively& naively);
void enqueue(Queue& queue, const AttendBackward& backward);

// hopper/enqueue.cpp: for blocks that the wgmma kernels take, aligned as for the other kernels.
void enqueue_hopper(Queue& queue, const Attend& attend, const Schedule& schedule);
void enqueue_hopper(Queue& queue, const BackwardArguments& prepared);

// rowwise.cu
void enqueue(Queue& queue, const Generate& generate);
void enqueue(Queue& queue, const Copy& copy);
void enqueue(Queue& queue, const MoveTokens& move);
void enqueue(Queue& queue, const MaxLse& maximum);
void enqueue(Queue& queue, const Weigh& weigh);
void enqueue(Queue& queue, const Normalize& normalize);
void enqueue(Queue& queue, const RowDots& dots);

// layer.cu
void enqueue(Queue& queue, const RmsNorm& norm);
void enqueue(Queue& queue, const RmsNormBackward& backward);
void enqueue(Queue& queue, const Rotate& rotate);

// merge.cu: finishes `attend` from partial results laid out as DecodeArguments says. The prior and
// the result may be aligned in any way.
void enqueue_merge(Queue& queue, const Attend& attend, const State& partials);

// naive.cu: the block's tensors are aligned to 16 bytes and the result to pairs.
void enqueue_naive(Queue& queue, const Attend& attend);

// magnitudes.cu: returns where in scratch memory they will be.
const Magnitudes* enqueue_magnitudes(Queue& queue, const AttendBackward& backward);

}  // namespace ringbench::cuda
