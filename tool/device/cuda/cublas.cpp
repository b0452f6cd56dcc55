#include "tool/device/cuda/cublas.hpp"

#include <library_types.h>

#include "tool/device/library.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench::cuda {
namespace {

// From cublas_api.h, which a minimal toolkit lacks.
constexpr int kAsItIs = 0;
constexpr int kTransposed = 1;
constexpr int kCompute32F = 68;
constexpr int kDefaultAlgorithm = -1;
constexpr int kNoReducedPrecisionReduction = 16;

Library find_cublas() {
  std::vector<std::string> problems;
  for (const int major : cublas_majors(CUDART_VERSION / 1000)) {
    Library library = Library::find(text("libcublas.so.{}", major), "cu*");
    if (library) return library;
    problems.push_back(library.problem());
  }
  refuse("--layer needs cuBLAS on a GPU ({}); put it on LD_LIBRARY_PATH", join(problems, "; "));
}

cudaDataType cublas_type(DType dtype) {
  switch (dtype) {
    case DType::bf16:
      return CUDA_R_16BF;
    case DType::fp16:
      return CUDA_R_16F;
    case DType::fp8:
      return CUDA_R_8F_E4M3;
    case DType::fp32:
      break;
  }
  return CUDA_R_32F;
}

}  // namespace

// cuBLAS brings its own runtime, and shares only the driver's streams with ours, so either major
// version serves either build. The build's own comes first, since the driver is known to run it.
std::vector<int> cublas_majors(int built_with) {
  std::vector<int> majors = {built_with};
  for (const int major : {13, 12}) {
    if (major != built_with) majors.push_back(major);
  }
  return majors;
}

struct Cublas::Api {
  int (*create)(void**) = nullptr;
  int (*destroy)(void*) = nullptr;
  int (*set_stream)(void*, cudaStream_t) = nullptr;
  int (*set_math_mode)(void*, int) = nullptr;
  const char* (*status_text)(int) = nullptr;
  int (*gemm)(void*, int, int, int, int, int, const void*, const void*, cudaDataType, int,
              const void*, cudaDataType, int, const void*, void*, cudaDataType, int, int,
              int) = nullptr;
  void* handle = nullptr;

  void check(int status, const char* doing) const {
    if (status != 0) fail("cuBLAS failed while {}: {}", doing, status_text(status));
  }
};

Cublas::Cublas(cudaStream_t stream) : api_(std::make_unique<Api>()) {
  const Library library = find_cublas();
  library.bind(api_->create, "cublasCreate_v2");
  library.bind(api_->destroy, "cublasDestroy_v2");
  library.bind(api_->set_stream, "cublasSetStream_v2");
  library.bind(api_->set_math_mode, "cublasSetMathMode");
  library.bind(api_->status_text, "cublasGetStatusString");
  library.bind(api_->gemm, "cublasGemmEx");
  api_->check(api_->create(&api_->handle), "starting");
  api_->check(api_->set_stream(api_->handle, stream), "taking its stream");
  // Otherwise a split product may add up its parts in 16 bits.
  api_->check(api_->set_math_mode(api_->handle, kNoReducedPrecisionReduction), "setting its mode");
}

Cublas::~Cublas() { api_->destroy(api_->handle); }

// cuBLAS is column-major, so it sees each matrix transposed: target^T = weights * source^T.
void Cublas::run(const Project& p) const {
  const int64_t tokens = p.source.shape.batch * p.source.shape.rows;
  if (tokens == 0) return;
  const auto from = static_cast<int>(p.source.shape.heads * p.source.shape.dim);
  const auto to = static_cast<int>(p.target.shape.heads * p.target.shape.dim);
  const cudaDataType type = cublas_type(p.source.dtype);
  const float one = 1;
  const float zero = 0;
  api_->check(api_->gemm(api_->handle, p.transposed ? kAsItIs : kTransposed, kAsItIs, to,
                         static_cast<int>(tokens), from, &one, p.weights.data, type,
                         static_cast<int>(p.weights.shape.dim), p.source.data, type, from, &zero,
                         p.target.data, type, to, kCompute32F, kDefaultAlgorithm),
              "projecting");
}

}  // namespace ringbench::cuda
