// What the simulator's own tests share.
#pragma once

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "tests/gpusim/gpusim.hpp"

namespace gpusim {

template <class T>
class DeviceArray {
 public:
  explicit DeviceArray(size_t size) : size_(size) {
    void* data = nullptr;
    EXPECT_EQ(cudaMalloc(&data, bytes()), cudaSuccess);
    data_.reset(data);
  }

  explicit DeviceArray(const std::vector<T>& values) : DeviceArray(values.size()) {
    EXPECT_EQ(cudaMemcpy(get(), values.data(), bytes(), cudaMemcpyHostToDevice), cudaSuccess);
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  }

  T* get() const { return static_cast<T*>(data_.get()); }
  size_t bytes() const { return size_ * sizeof(T); }

  std::vector<T> read() const {
    std::vector<T> values(size_);
    EXPECT_EQ(cudaMemcpy(values.data(), get(), bytes(), cudaMemcpyDeviceToHost), cudaSuccess);
    return values;
  }

 private:
  size_t size_;
  std::unique_ptr<void, cudaError_t (*)(void*)> data_{nullptr, cudaFree};
};

using Stream = std::unique_ptr<CUstream_st, cudaError_t (*)(cudaStream_t)>;

inline Stream make_stream() {
  cudaStream_t stream = nullptr;
  EXPECT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  return {stream, cudaStreamDestroy};
}

inline testing::AssertionResult contains(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << '"' << text << "\" lacks \"" << part << '"';
}

// Whether the work so far ends in this error, with this in its report. Clears the error.
inline testing::AssertionResult reported(cudaError_t expected, const std::string& part) {
  cudaDeviceSynchronize();
  const cudaError_t error = cudaGetLastError();
  cudaDeviceReset();
  if (error == expected) return contains(last_report(), part);
  return testing::AssertionFailure() << "the result is " << cudaGetErrorName(error);
}

}  // namespace gpusim
