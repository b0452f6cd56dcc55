// Tensor maps for the simulator's own tests.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

namespace gpusim {

// A matrix whose rows, like those of its boxes, have 128 bytes.
struct MappedMatrix {
  void* data;
  bool floats;  // or bf16
  cuuint64_t rows;
  cuuint32_t box_rows;
  cuuint64_t pitch = 128;  // bytes
};

// The map has four dimensions and the 128-byte swizzle.
inline CUresult encode_map(CUtensorMap& map, const MappedMatrix& matrix) {
  void* function = nullptr;
#if CUDART_VERSION >= 13000
  cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, 0);
#else
  cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, 0);
#endif
  const cuuint32_t columns = matrix.floats ? 32 : 64;
  const auto type =
      matrix.floats ? CU_TENSOR_MAP_DATA_TYPE_FLOAT32 : CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
  const cuuint64_t sizes[] = {columns, matrix.rows, 1, 1};
  const cuuint64_t strides[] = {matrix.pitch, 0, 0};
  const cuuint32_t box[] = {columns, matrix.box_rows, 1, 1};
  const cuuint32_t steps[] = {1, 1, 1, 1};
  return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function)(
      &map, type, 4, matrix.data, sizes, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
      CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_NONE,
      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

}  // namespace gpusim
