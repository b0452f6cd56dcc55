// The one driver function that programs fetch through the runtime: the tensor-map encoder.
#include <cuda.h>

#include <cstring>

#include "tests/gpusim/memory/tensor_map.hpp"
#include "tests/gpusim/runtime/api.hpp"

using namespace gpusim;

namespace {

static_assert(sizeof(TensorMap) <= sizeof(CUtensorMap));

CUresult refuse_map(const std::string& reason) {
  report("tensor map: " + reason);
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult encode_tiled(CUtensorMap* encoded, CUtensorMapDataType type, cuuint32_t dims, void* data,
                      const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                      const cuuint32_t* steps, CUtensorMapInterleave interleave,
                      CUtensorMapSwizzle swizzle, CUtensorMapL2promotion /*promotion*/,
                      CUtensorMapFloatOOBfill fill) {
  if (machine().chip.architecture < 90) return refuse_map("the chip has no TMA");
  if (address_of(encoded) % 64 != 0) return refuse_map("it is not aligned to 64 bytes");
  if (address_of(data) % 16 != 0) return refuse_map("the tensor is not aligned to 16 bytes");
  if (dims == 0 || dims > TensorMap::kMostDims) return refuse_map("it needs 1 to 5 dimensions");
  TensorMap map{.address = address_of(data), .mark = TensorMap::kMark};
  map.dims = dims;
  const bool halves =
      type == CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 || type == CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  const uint32_t element_bytes = halves ? 2 : 4;
  bool modelled =
      (halves || type == CU_TENSOR_MAP_DATA_TYPE_FLOAT32) &&
      interleave == CU_TENSOR_MAP_INTERLEAVE_NONE && swizzle == CU_TENSOR_MAP_SWIZZLE_128B &&
      fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE && box[0] * element_bytes == TensorMap::kRowBytes;
  for (cuuint32_t i = 0; i < dims; ++i) {
    map.sizes[i] = sizes[i];
    map.strides[i] = i == 0 ? element_bytes : strides[i - 1];
    map.box[i] = box[i];
    if (sizes[i] == 0 || sizes[i] > uint64_t{1} << 32)
      return refuse_map("a size is 0 or over 2^32");
    if (box[i] == 0 || box[i] > 256) return refuse_map("a side of the box is 0 or over 256");
    if (i > 0 && (map.strides[i] % 16 != 0 || map.strides[i] >= uint64_t{1} << 40)) {
      return refuse_map("a stride is not a multiple of 16 below 2^40");
    }
    modelled &= steps[i] == 1;
  }
  if (!modelled)
    return refuse_map("not modelled: any but dense, swizzled rows of 64 halves or 32 floats");
  *encoded = {};
  std::memcpy(encoded, &map, sizeof(map));
  return CUDA_SUCCESS;
}

// A missing function is no error of the call.
cudaError_t find_entry_point(std::string_view symbol, void** function, unsigned version,
                             cudaDriverEntryPointQueryResult* status) {
  return api_call([&] {
    if (version > CUDART_VERSION) give_up(cudaErrorInvalidValue);
    const bool found = symbol == "cuTensorMapEncodeTiled" && version >= 12000;
    *function = found ? reinterpret_cast<void*>(encode_tiled) : nullptr;
    if (status == nullptr) return;
    *status = found ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  });
}

}  // namespace

#if CUDART_VERSION >= 13000
cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** funcPtr,
                                             unsigned cudaVersion, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* driverStatus) {
  return find_entry_point(symbol, funcPtr, cudaVersion, driverStatus);
}
#else
cudaError_t cudaGetDriverEntryPoint(const char* symbol, void** funcPtr,
                                    unsigned long long /*flags*/,
                                    cudaDriverEntryPointQueryResult* driverStatus) {
  return find_entry_point(symbol, funcPtr, CUDART_VERSION, driverStatus);
}
#endif
