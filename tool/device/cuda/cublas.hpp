// The layer's projections on a GPU, through cuBLAS, which is loaded only when a layer runs.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <vector>

#include "kernels/layer.hpp"

namespace ringbench::cuda {

// The major versions of cuBLAS that a build with this major version of CUDA tries, in order.
std::vector<int> cublas_majors(int built_with);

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
