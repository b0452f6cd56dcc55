#include "tests/gpusim/cublas/abi.hpp"
#include "tests/gpusim/isa/halves.hpp"
#include "tests/gpusim/tests/processes.hpp"
#include "tests/gpusim/tests/support.hpp"

namespace gpusim {
namespace {

using Halves = std::vector<uint16_t>;

Halves bf16(const std::vector<float>& values) {
  Halves halves;
  for (const float value : values) halves.push_back(Bf16::narrow(value));
  return halves;
}

// Twice the product of a 2 x 3 and a 3 x 2 matrix that are both stored as 1 to 6.
struct Product {
  cublasOperation_t a_operation;
  int lda;
  cublasOperation_t b_operation;
  int ldb;
  cudaDataType b_type = CUDA_R_16BF;
};

void expect_product(const Product& p, cublasStatus_t status, const std::vector<float>& expected) {
  in_processes(1, [&](int) {
    const DeviceArray input(bf16({1, 2, 3, 4, 5, 6}));
    const DeviceArray<uint16_t> c(4);
    const Stream stream = make_stream();
    const float alpha = 2;
    const float beta = 0;
    cublasHandle_t handle = nullptr;
    ASSERT_EQ(cublasCreate_v2(&handle), CUBLAS_STATUS_SUCCESS);
    ASSERT_EQ(cublasSetStream_v2(handle, stream.get()), CUBLAS_STATUS_SUCCESS);
    EXPECT_EQ(cublasGemmEx(handle, p.a_operation, p.b_operation, 2, 2, 3, &alpha, input.get(),
                           CUDA_R_16BF, p.lda, input.get(), p.b_type, p.ldb, &beta, c.get(),
                           CUDA_R_16BF, 2, CUBLAS_COMPUTE_32F, -1),
              status);
    EXPECT_EQ(cudaStreamSynchronize(stream.get()), cudaSuccess);
    EXPECT_EQ(c.read(), expected.empty() ? Halves(4, 0xffff) : bf16(expected));
    EXPECT_EQ(cublasDestroy_v2(handle), CUBLAS_STATUS_SUCCESS);
  });
}

TEST(Cublas, GemmIsColumnMajorAndTransposesEitherOperand) {
  expect_product({CUBLAS_OP_N, 2, CUBLAS_OP_N, 3}, CUBLAS_STATUS_SUCCESS, {44, 56, 98, 128});
  expect_product({CUBLAS_OP_T, 3, CUBLAS_OP_N, 3}, CUBLAS_STATUS_SUCCESS, {28, 64, 64, 154});
  expect_product({CUBLAS_OP_N, 2, CUBLAS_OP_T, 2}, CUBLAS_STATUS_SUCCESS, {70, 88, 88, 112});
}

TEST(Cublas, GemmRefusesAShortLeadingDimensionAndMixedInputs) {
  expect_product({CUBLAS_OP_T, 2, CUBLAS_OP_N, 3}, CUBLAS_STATUS_INVALID_VALUE, {});
  expect_product({CUBLAS_OP_N, 2, CUBLAS_OP_N, 3, CUDA_R_16F}, CUBLAS_STATUS_NOT_SUPPORTED, {});
}

}  // namespace
}  // namespace gpusim
