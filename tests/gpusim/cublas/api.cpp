// The functions of libcublas: one GEMM, as plain loops on its stream.
#include <algorithm>
#include <numeric>

#include "kernels/dtype.hpp"
#include "tests/gpusim/cublas/abi.hpp"
#include "tests/gpusim/runtime/api.hpp"

using namespace gpusim;
using ringbench::DType;

struct cublasContext {
  cudaStream_t stream = nullptr;
};

namespace {

// As stored, column by column.
struct Matrix {
  const void* data;
  DType dtype;
  int64_t rows;
  int64_t columns;
  int64_t leading;

  bool is_valid() const {
    return rows >= 0 && columns >= 0 && leading >= std::max(rows, int64_t{1});
  }

  std::byte* column(int64_t index, Access access, MemoryView& memory) const {
    const int64_t size = ringbench::size_of(dtype);
    return memory.locate(address_of(data) + index * leading * size, rows * size, access);
  }

  // Dense, with columns contiguous, or rows if `by_rows`.
  std::vector<float> read(bool by_rows, MemoryView& memory) const {
    std::vector<float> values(rows * columns);
    for (int64_t j = 0; j < columns && rows > 0; ++j) {
      const std::byte* source = column(j, Access::read, memory);
      for (int64_t i = 0; i < rows; ++i) {
        values[by_rows ? i * columns + j : j * rows + i] =
            ringbench::load_element(source, dtype, i);
      }
    }
    return values;
  }
};

struct Gemm {
  Matrix a;
  Matrix b;
  Matrix c;
  bool a_transposed;
  bool b_transposed;
  float alpha;
  float beta;

  // With beta 0, c may hold NaN.
  void operator()(MemoryView& memory) const {
    const int64_t depth = a_transposed ? a.rows : a.columns;
    const std::vector<float> left = a.read(!a_transposed, memory);
    const std::vector<float> right = b.read(b_transposed, memory);
    for (int64_t j = 0; j < c.columns; ++j) {
      std::byte* target = c.column(j, Access::write, memory);
      for (int64_t i = 0; i < c.rows; ++i) {
        const float* row = left.data() + i * depth;
        const float sum = std::transform_reduce(row, row + depth, right.data() + j * depth, 0.0F);
        const float kept = beta == 0 ? 0 : beta * ringbench::load_element(target, c.dtype, i);
        ringbench::store_element(target, c.dtype, i, alpha * sum + kept);
      }
    }
  }
};

std::optional<DType> dtype_of(cudaDataType type) {
  if (type == CUDA_R_16BF) return DType::bf16;
  if (type == CUDA_R_16F) return DType::fp16;
  return type == CUDA_R_32F ? std::optional(DType::fp32) : std::nullopt;
}

// Of a matrix that is rows x columns after its operation.
Matrix stored(const void* data, cudaDataType type, bool transposed, int rows, int columns, int ld) {
  return {data, *dtype_of(type), transposed ? columns : rows, transposed ? rows : columns, ld};
}

cublasStatus_t refuse(cublasStatus_t status, const char* reason) {
  report(std::string("cuBLAS: ") + reason);
  return status;
}

cublasStatus_t status_of(cublasHandle_t handle) {
  return handle != nullptr ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}

}  // namespace

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  *handle = nullptr;
  api_call([&] { *handle = new cublasContext; });
  return status_of(*handle);
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  const std::unique_ptr<cublasContext> owned(handle);
  return status_of(handle);
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  if (handle != nullptr) handle->stream = stream;
  return status_of(handle);
}

// Sums are in fp32 in every mode.
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, int) { return status_of(handle); }

const char* cublasGetStatusString(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS:
      return "success";
    case CUBLAS_STATUS_NOT_INITIALIZED:
      return "not initialised";
    case CUBLAS_STATUS_INVALID_VALUE:
      return "invalid value";
    case CUBLAS_STATUS_NOT_SUPPORTED:
      return "not supported";
    default:
      return "execution failed";
  }
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t a_operation,
                            cublasOperation_t b_operation, int m, int n, int k, const void* alpha,
                            const void* a, cudaDataType a_type, int lda, const void* b,
                            cudaDataType b_type, int ldb, const void* beta, void* c,
                            cudaDataType c_type, int ldc, cublasComputeType_t compute_type, int) {
  if (handle == nullptr) return status_of(handle);
  if (compute_type != CUBLAS_COMPUTE_32F || !dtype_of(a_type) || b_type != a_type ||
      (c_type != a_type && c_type != CUDA_R_32F)) {
    return refuse(CUBLAS_STATUS_NOT_SUPPORTED, "this mix of types is not supported");
  }
  const bool a_transposed = a_operation != CUBLAS_OP_N;
  const bool b_transposed = b_operation != CUBLAS_OP_N;
  const Gemm gemm{stored(a, a_type, a_transposed, m, k, lda),
                  stored(b, b_type, b_transposed, k, n, ldb),
                  stored(c, c_type, false, m, n, ldc),
                  a_transposed,
                  b_transposed,
                  *static_cast<const float*>(alpha),
                  *static_cast<const float*>(beta)};
  if (!gemm.a.is_valid() || !gemm.b.is_valid() || !gemm.c.is_valid()) {
    return refuse(CUBLAS_STATUS_INVALID_VALUE,
                  "a size is negative or a leading dimension too small");
  }
  if (m == 0 || n == 0) return CUBLAS_STATUS_SUCCESS;
  const cudaError_t error =
      api_call([&] { scheduler().enqueue(handle->stream, {"a GEMM", gemm}); });
  return error == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
