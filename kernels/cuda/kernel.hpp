// A compiled kernel, as host code knows it.
#pragma once

#include "kernels/dtype.hpp"

namespace ringbench::cuda {

enum class Chips { all, hopper };

// Kernels are constants at namespace scope. Each links itself into one list as it is constructed,
// so that load_kernels cannot miss any.
struct AnyKernel {
  AnyKernel(const void* function, int thread_count, int bytes, Chips built_for)
      : entry(function), threads(thread_count), shared_bytes(bytes), chips(built_for), next(first) {
    first = this;
  }
  AnyKernel(const AnyKernel&) = delete;
  AnyKernel& operator=(const AnyKernel&) = delete;

  static inline const AnyKernel* first = nullptr;

  const void* entry;
  int threads;
  int shared_bytes;  // dynamic
  Chips chips;
  const AnyKernel* next;
};

template <class Arguments>
struct Kernel : AnyKernel {
  Kernel(void (*function)(Arguments), int thread_count, int bytes = 0, Chips built_for = Chips::all)
      : AnyKernel(reinterpret_cast<const void*>(function), thread_count, bytes, built_for) {}
};

// A tensor-core kernel, compiled for both dtypes.
template <class Arguments>
struct KernelPair {
  Kernel<Arguments> bf16;
  Kernel<Arguments> fp16;

  const Kernel<Arguments>& of(DType dtype) const {
    switch (dtype) {
      case DType::bf16:
        return bf16;
      case DType::fp32:  // The queue has already failed for these two, and launches nothing.
      case DType::fp8:
      case DType::fp16:
        break;
    }
    return fp16;
  }
};

}  // namespace ringbench::cuda
