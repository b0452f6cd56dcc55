// How calls fail: sticky errors, the last error, and their names.
#include <algorithm>
#include <utility>

#include "tests/gpusim/runtime/api.hpp"

namespace gpusim {
namespace {

thread_local cudaError_t last_error = cudaSuccess;

struct ErrorText {
  cudaError_t code;
  const char* name;
  const char* description;
};

#define GPUSIM_ERROR(code, description) {code, #code, description}
constexpr ErrorText kErrors[] = {
    GPUSIM_ERROR(cudaSuccess, "no error"),
    GPUSIM_ERROR(cudaErrorInvalidValue, "invalid argument"),
    GPUSIM_ERROR(cudaErrorMemoryAllocation, "out of memory"),
    GPUSIM_ERROR(cudaErrorInvalidConfiguration, "invalid launch configuration"),
    GPUSIM_ERROR(cudaErrorInsufficientDriver, "the driver is older than the runtime"),
    GPUSIM_ERROR(cudaErrorInvalidDeviceFunction, "invalid device function"),
    GPUSIM_ERROR(cudaErrorNoDevice, "no CUDA device was found"),
    GPUSIM_ERROR(cudaErrorInvalidDevice, "invalid device ordinal"),
    GPUSIM_ERROR(cudaErrorNoKernelImageForDevice, "no kernel image suits the device"),
    GPUSIM_ERROR(cudaErrorInvalidResourceHandle, "invalid resource handle"),
    GPUSIM_ERROR(cudaErrorNotReady, "device not ready"),
    GPUSIM_ERROR(cudaErrorIllegalAddress, "illegal memory access"),
    GPUSIM_ERROR(cudaErrorLaunchTimeout, "the launch could never finish"),
    GPUSIM_ERROR(cudaErrorIllegalInstruction, "illegal instruction"),
    GPUSIM_ERROR(cudaErrorMisalignedAddress, "misaligned address"),
    GPUSIM_ERROR(cudaErrorLaunchFailure, "launch failure"),
    GPUSIM_ERROR(cudaErrorNotPermitted, "operation not permitted"),
    GPUSIM_ERROR(cudaErrorNotSupported, "operation not supported"),
};
#undef GPUSIM_ERROR

ErrorText describe(cudaError_t code) {
  const ErrorText* known = std::ranges::find(kErrors, code, &ErrorText::code);
  if (known != std::end(kErrors)) return *known;
  return {code, "unrecognized error code", "unrecognized error code"};
}

cudaError_t standing_error() {
  if (!machine().has_driver) return cudaErrorInsufficientDriver;
  return machine().gpus.empty() ? cudaErrorNoDevice : scheduler().error();
}

}  // namespace

bool& in_host_function() {
  thread_local bool inside = false;
  return inside;
}

cudaError_t api_call(const std::function<void()>& body) {
  cudaError_t result = cudaSuccess;
  try {
    if (in_host_function()) fail(cudaErrorNotPermitted, "a host function made a CUDA call");
    if (standing_error() == cudaSuccess) body();
    result = standing_error();
  } catch (const Fault& fault) {
    if (*fault.what() != '\0') report(fault.what());
    result = fault.code;
  }
  if (result != cudaSuccess && result != cudaErrorNotReady) last_error = result;
  return result;
}

}  // namespace gpusim

cudaError_t cudaPeekAtLastError() {
  const cudaError_t standing = gpusim::standing_error();
  return standing != cudaSuccess ? standing : gpusim::last_error;
}

cudaError_t cudaGetLastError() {
  const cudaError_t error = cudaPeekAtLastError();
  gpusim::last_error = cudaSuccess;
  return error;
}

const char* cudaGetErrorName(cudaError_t error) { return gpusim::describe(error).name; }
const char* cudaGetErrorString(cudaError_t error) { return gpusim::describe(error).description; }

// Unlike CUDA's, it keeps memory and streams. It lets one test process survive several faults.
cudaError_t cudaDeviceReset() {
  gpusim::scheduler().wait(gpusim::scheduler().end_of_device(gpusim::current_device()));
  gpusim::scheduler().clear_error();
  gpusim::last_error = cudaSuccess;
  return cudaSuccess;
}
