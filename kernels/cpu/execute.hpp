// What the front door dispatches to. A kernel with no `scratch_for` needs no scratch.
#pragma once

#include "kernels/cpu/kernels.hpp"

namespace ringbench::cpu {

// forward.cpp
int64_t scratch_for(const Attend& attend, const Context& context);
void execute(const Attend& attend, const Context& context);

// naive.cpp
int64_t scratch_for(const AttendNaively& naive, const Context& context);
void execute(const AttendNaively& naive, const Context& context);

// decode.cpp: an Attend with few queries
struct Decode {
  const Attend& attend;
};
bool suits_decode(const Block& block, const Context& context);
int64_t scratch_for(const Decode& decode, const Context& context);
void execute(const Decode& decode, const Context& context);

// backward.cpp
int64_t scratch_for(const AttendBackward& backward, const Context& context);
void execute(const AttendBackward& backward, const Context& context);

// project.cpp
int64_t scratch_for(const Project& project, const Context& context);
void execute(const Project& project, const Context& context);

// rowwise.cpp
void execute(const Generate& generate, const Context& context);
void execute(const Copy& copy, const Context& context);
void execute(const MoveTokens& move, const Context& context);
void execute(const MaxLse& maximum, const Context& context);
void execute(const Weigh& weigh, const Context& context);
void execute(const Normalize& normalize, const Context& context);
void execute(const RowDots& dots, const Context& context);
void execute(const RmsNorm& norm, const Context& context);
void execute(const RmsNormBackward& norm, const Context& context);
void execute(const Rotate& rotate, const Context& context);

}  // namespace ringbench::cpu
