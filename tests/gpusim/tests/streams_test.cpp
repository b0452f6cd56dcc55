// Streams, events, copies and host functions are as asynchronous as CUDA allows.
#include <dlfcn.h>

#include <future>
#include <thread>

#include "tests/gpusim/tests/support.hpp"

namespace gpusim {
namespace {

using Bytes = std::vector<uint8_t>;
using Event = std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)>;

Event record(const Stream& stream, unsigned flags = cudaEventDefault) {
  cudaEvent_t event = nullptr;
  EXPECT_EQ(cudaEventCreateWithFlags(&event, flags), cudaSuccess);
  EXPECT_EQ(cudaEventRecord(event, stream.get()), cudaSuccess);
  return {event, cudaEventDestroy};
}

// Holds up a stream, in a host function, for as long as it lives.
class Gate {
 public:
  explicit Gate(const Stream& stream) {
    const auto wait = [](void* opened) {
      std::unique_ptr<std::future<void>>(static_cast<std::future<void>*>(opened))->wait();
    };
    EXPECT_EQ(cudaLaunchHostFunc(stream.get(), wait, new std::future(open_.get_future())),
              cudaSuccess);
  }

 private:
  std::promise<void> open_;
};

class Streams : public testing::Test {
 protected:
  void produce(size_t first, size_t count) const {
    EXPECT_EQ(cudaMemsetAsync(source.get() + first, 7, count, producer.get()), cudaSuccess);
  }
  void consume(size_t count) const {
    cudaMemcpyAsync(target.get(), source.get(), count, cudaMemcpyDefault, consumer.get());
  }
  void expect_target(const Bytes& expected) const {
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    EXPECT_EQ(target.read(), expected);
  }

  const DeviceArray<uint8_t> source{4};
  const DeviceArray<uint8_t> target{4};
  const Stream producer = make_stream();
  const Stream consumer = make_stream();
};

TEST_F(Streams, AnEventOrdersAConsumerAfterItsProducer) {
  produce(0, 4);
  EXPECT_EQ(cudaStreamWaitEvent(consumer.get(), record(producer).get(), 0), cudaSuccess);
  consume(4);
  expect_target({7, 7, 7, 7});
}

TEST_F(Streams, AMissingEventWaitIsARaceEvenWhenTheOrderHappensToBeRight) {
  produce(0, 4);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  consume(4);
  EXPECT_TRUE(reported(cudaErrorLaunchFailure, "stream race"));
}

TEST_F(Streams, AnEventCoversOnlyWhatCameBeforeItsRecord) {
  const Event early = record(producer);
  produce(3, 1);
  EXPECT_EQ(cudaStreamWaitEvent(consumer.get(), early.get(), 0), cudaSuccess);
  consume(4);
  EXPECT_TRUE(reported(cudaErrorLaunchFailure, "writes byte 3 of the 4"));
}

TEST_F(Streams, WhatTheHostHasSeenFinishNeedsNoEvent) {
  produce(0, 4);
  while (cudaStreamQuery(producer.get()) == cudaErrorNotReady) std::this_thread::yield();
  consume(4);
  expect_target({7, 7, 7, 7});
}

TEST_F(Streams, NeighbouringBytesDoNotRaceAndNewMemoryIsNan) {
  produce(3, 1);
  consume(3);
  expect_target({0xff, 0xff, 0xff, 0xff});
}

TEST_F(Streams, ACopyFromPageableMemoryMayStillBeLandingWhenItReturns) {
  const Bytes values = {1, 2, 3, 4};
  EXPECT_EQ(cudaMemcpy(source.get(), values.data(), 4, cudaMemcpyHostToDevice), cudaSuccess);
  consume(4);
  EXPECT_TRUE(reported(cudaErrorLaunchFailure, "stream race"));
}

TEST_F(Streams, PageableSourcesAreReadAtOnceAndPinnedOnesLate) {
  uint8_t pageable = 1;
  uint8_t* pinned = nullptr;
  ASSERT_EQ(cudaHostAlloc(reinterpret_cast<void**>(&pinned), 1, 0), cudaSuccess);
  *pinned = 1;
  {
    const Gate gate(producer);
    cudaMemcpyAsync(target.get(), &pageable, 1, cudaMemcpyHostToDevice, producer.get());
    cudaMemcpyAsync(target.get() + 1, pinned, 1, cudaMemcpyHostToDevice, producer.get());
    pageable = *pinned = 2;
  }
  expect_target({1, 2, 0xff, 0xff});
  EXPECT_EQ(cudaFreeHost(pinned), cudaSuccess);
}

TEST_F(Streams, CopiesCheckTheirBoundsAndDirection) {
  Bytes host(5);
  cudaMemcpy(host.data(), source.get(), 5, cudaMemcpyDeviceToHost);
  EXPECT_TRUE(reported(cudaErrorInvalidValue, "out of bounds"));
  cudaMemcpy(host.data(), source.get(), 4, cudaMemcpyHostToDevice);
  EXPECT_TRUE(reported(cudaErrorInvalidValue, "cudaMemcpyKind"));
}

TEST_F(Streams, AHostFunctionHoldsUpOnlyItsOwnStream) {
  const Event start = record(producer);
  auto gate = std::make_unique<Gate>(producer);
  const Event end = record(producer);
  consume(4);
  EXPECT_EQ(cudaStreamSynchronize(consumer.get()), cudaSuccess);
  EXPECT_EQ(cudaStreamQuery(producer.get()), cudaErrorNotReady);
  float milliseconds = 0;
  EXPECT_EQ(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), cudaErrorNotReady);
  gate.reset();
  EXPECT_EQ(cudaEventSynchronize(end.get()), cudaSuccess);
  EXPECT_EQ(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), cudaSuccess);
  EXPECT_GT(milliseconds, 0);
  cudaEventElapsedTime(&milliseconds, start.get(), record(producer, cudaEventDisableTiming).get());
  EXPECT_TRUE(reported(cudaErrorInvalidResourceHandle, "untimed"));
}

TEST_F(Streams, WorkStartsUnaskedAndAHostFunctionMayNotCallCuda) {
  static std::promise<cudaError_t> result;
  const auto call = [](void*) { result.set_value(cudaDeviceSynchronize()); };
  EXPECT_EQ(cudaLaunchHostFunc(producer.get(), call, nullptr), cudaSuccess);
  EXPECT_EQ(result.get_future().get(), cudaErrorNotPermitted);
}

// This executable links neither, and CTest puts the toolkit's own on LD_LIBRARY_PATH.
TEST(StandIns, AreFoundUnderTheRealLibrariesNames) {
  const std::string cublas = "libcublas.so." + std::to_string(CUDART_VERSION / 1000);
  for (const char* name : {"libnccl.so.2", cublas.c_str()}) {
    void* library = dlopen(name, RTLD_NOW);
    ASSERT_NE(library, nullptr) << dlerror();
    EXPECT_EQ(dlsym(library, "cudaMalloc"), dlsym(RTLD_DEFAULT, "cudaMalloc")) << name;
  }
}

}  // namespace
}  // namespace gpusim
