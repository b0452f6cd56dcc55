// The layer's projections on a GPU, through cuBLAS, which is loaded only when a layer runs.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "kernels/layer.hpp"

namespace ringbench::cuda {

class Cublas {
 public:
  explicit Cublas(cudaStream_t stream);
  ~Cublas();

  void run(const Project& project) const;

 private:
  struct Api;
  std::unique_ptr<Api> api_;
};

}  // namespace ringbench::cuda
