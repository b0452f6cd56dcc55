// The product declares the little of NCCL that it uses. This holds that against the real header.
#include <gtest/gtest.h>

#include "tool/transport/nccl_api.hpp"

#if __has_include(<nccl.h>) && __has_include(<cuda_runtime.h>)
#include <nccl.h>

namespace ringbench::nccl {
namespace {

TEST(NcclDeclarations, AgreeWithTheHeader) {
  EXPECT_EQ(int{kSuccess}, int{ncclSuccess});
  EXPECT_EQ(int{kInProgress}, int{ncclInProgress});
  EXPECT_EQ(int{kBytes}, int{ncclUint8});
  EXPECT_EQ(int{kFloat}, int{ncclFloat32});
  EXPECT_EQ(int{kSum}, int{ncclSum});
  EXPECT_EQ(int{kMax}, int{ncclMax});
  EXPECT_EQ(sizeof(Id), sizeof(ncclUniqueId));

  const ncclConfig_t theirs = NCCL_CONFIG_INITIALIZER;
  const Config ours;
  EXPECT_EQ(ours.magic, theirs.magic);
  EXPECT_EQ(ours.version, NCCL_VERSION(2, 14, 0));
  EXPECT_EQ(ours.padding, NCCL_CONFIG_UNDEF_INT);
  EXPECT_EQ(offsetof(Config, magic), offsetof(ncclConfig_t, magic));
  EXPECT_EQ(offsetof(Config, version), offsetof(ncclConfig_t, version));
  EXPECT_EQ(offsetof(Config, blocking), offsetof(ncclConfig_t, blocking));
}

}  // namespace
}  // namespace ringbench::nccl
#else
TEST(NcclDeclarations, AgreeWithTheHeader) { GTEST_SKIP() << "nccl.h is not installed"; }
#endif
