// A Fault is something that a real GPU would punish, or would be allowed to. One that is found
// while work runs is sticky, so later CUDA calls fail too. Its report has one of these phrases:
//
// "out of bounds", "misaligned"
//     An access to global, shared, local or parameter memory is not valid. That includes freed and
//     pageable memory. From sm_90 on, a kernel's shared memory starts at address 1024.
// "shared-memory race"
//     Two threads use a byte, and one of them changes it. No chain of __syncthreads, __syncwarp,
//     named barriers and mbarriers orders the two.
// "stream race"
//     Two operations use a byte of device memory, and one of them writes it. Neither an event nor
//     the host orders the two. Two atomics do not race.
// "missing async wait"
//     The target of a cp.async or a TMA load is used before its wait, or the source of a TMA store
//     is rewritten before its wait, or a block ends with TMA or wgmma in flight.
// "missing proxy fence"
//     wgmma or TMA uses shared memory that an ordinary store or a stmatrix wrote, with no
//     fence.proxy.async in between.
// "wrong expect_tx count"
//     The copies of an mbarrier's phase bring more or fewer bytes than were announced.
// "stage released early"
//     Bytes are overwritten before the wait for a wgmma that reads them, or TMA overwrites them
//     with no barrier since they were read.
// "accumulator read in flight"
//     A register of a wgmma is used before its wait_group. A write is reported likewise.
// "missing wgmma.fence"
//     There is no fence between a write to a register and the wgmma that uses it.
// "tensor map"
//     The encoder is given a size, stride or alignment that the driver's manual forbids.
// "negative coordinate"
//     A TMA store or sum starts before its tensor, which only a load may do.
// "deadlock"
//     Every warp waits at a barrier, for its warpgroup or for registers (setmaxnreg). Or some lanes
//     wait for others that never arrive.
// "launch limit"
//     The grid or the block is larger than CUDA or the kernel's __launch_bounds__ allow.
// "shared-memory limit"
//     The launch asks for more than the kernel opted in to, or than the chip has.
// "not modelled"
//     The simulator has no rule for an instruction or a call. An instruction is reported even if
//     the kernel never reaches it.
#pragma once

#include <driver_types.h>

#include <stdexcept>
#include <string>

namespace gpusim {

struct Fault : std::runtime_error {
  Fault(cudaError_t error, const std::string& message) : runtime_error(message), code(error) {}
  cudaError_t code;
};

// Throws a Fault whose message is formatted by printf's rules.
[[noreturn, gnu::format(printf, 2, 3)]] void fail(cudaError_t code, const char* format, ...);

// Writes one line on stderr, and keeps it for last_report().
void report(const std::string& message);

}  // namespace gpusim
