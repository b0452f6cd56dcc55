// The product declares the little of NCCL that it uses. This holds that against the real header.
#include <gtest/gtest.h>
#include <nccl.h>

#include <type_traits>

#include "tool/transport/nccl_api.hpp"

namespace ringbench::nccl {
namespace {

// The product's type for each of NCCL's. Handles and streams are opaque pointers.
template <class Theirs>
struct Ours : std::type_identity<Theirs> {};
template <class Theirs>
using OurType = typename Ours<Theirs>::type;

template <>
struct Ours<ncclResult_t> : std::type_identity<Result> {};
template <>
struct Ours<ncclDataType_t> : std::type_identity<Type> {};
template <>
struct Ours<ncclRedOp_t> : std::type_identity<Reduction> {};
template <>
struct Ours<ncclComm_t> : std::type_identity<Handle> {};
template <>
struct Ours<cudaStream_t> : std::type_identity<Stream> {};
template <>
struct Ours<ncclUniqueId> : std::type_identity<Id> {};
template <>
struct Ours<ncclConfig_t> : std::type_identity<Config> {};
template <class Theirs>
struct Ours<Theirs*> : std::type_identity<OurType<Theirs>*> {};
template <class Returned, class... Arguments>
struct Ours<Returned(Arguments...)> : std::type_identity<OurType<Returned>(OurType<Arguments>...)> {
};

#define EXPECT_DECLARED_AS(member, function) \
  EXPECT_TRUE((std::is_same_v<decltype(Api::member), OurType<decltype(&function)>>))

TEST(NcclDeclarations, FunctionsHaveTheHeadersParameters) {
  EXPECT_DECLARED_AS(get_unique_id, ncclGetUniqueId);
  EXPECT_DECLARED_AS(init, ncclCommInitRankConfig);
  EXPECT_DECLARED_AS(async_error, ncclCommGetAsyncError);
  EXPECT_DECLARED_AS(group_start, ncclGroupStart);
  EXPECT_DECLARED_AS(group_end, ncclGroupEnd);
  EXPECT_DECLARED_AS(send, ncclSend);
  EXPECT_DECLARED_AS(receive, ncclRecv);
  EXPECT_DECLARED_AS(all_reduce, ncclAllReduce);
  EXPECT_DECLARED_AS(all_gather, ncclAllGather);
  EXPECT_DECLARED_AS(reduce_scatter, ncclReduceScatter);
  EXPECT_DECLARED_AS(abort, ncclCommAbort);
  EXPECT_DECLARED_AS(error_text, ncclGetErrorString);
  EXPECT_DECLARED_AS(last_error, ncclGetLastError);
}

TEST(NcclDeclarations, ConstantsHaveTheHeadersValues) {
  EXPECT_EQ(int{kSuccess}, int{ncclSuccess});
  EXPECT_EQ(int{kInProgress}, int{ncclInProgress});
  EXPECT_EQ(int{kBytes}, int{ncclUint8});
  EXPECT_EQ(int{kFloat}, int{ncclFloat32});
  EXPECT_EQ(int{kSum}, int{ncclSum});
  EXPECT_EQ(int{kMax}, int{ncclMax});
  EXPECT_EQ(sizeof(Id), sizeof(ncclUniqueId));
  EXPECT_EQ(kOldestVersion, NCCL_VERSION(2, 14, 0));
}

TEST(NcclDeclarations, TheConfigurationIsTheStartOfTheHeaders) {
  const ncclConfig_t theirs = NCCL_CONFIG_INITIALIZER;
  const Config ours;
  EXPECT_EQ(ours.magic, theirs.magic);
  EXPECT_EQ(ours.version, NCCL_VERSION(2, 17, 0));
  EXPECT_EQ(Config::kUnset, NCCL_CONFIG_UNDEF_INT);
  EXPECT_EQ(ours.net_name, theirs.netName);
  EXPECT_EQ(offsetof(Config, size), offsetof(ncclConfig_t, size));
  EXPECT_EQ(offsetof(Config, magic), offsetof(ncclConfig_t, magic));
  EXPECT_EQ(offsetof(Config, version), offsetof(ncclConfig_t, version));
  EXPECT_EQ(offsetof(Config, blocking), offsetof(ncclConfig_t, blocking));
  EXPECT_EQ(offsetof(Config, cga_cluster_size), offsetof(ncclConfig_t, cgaClusterSize));
  EXPECT_EQ(offsetof(Config, min_ctas), offsetof(ncclConfig_t, minCTAs));
  EXPECT_EQ(offsetof(Config, max_ctas), offsetof(ncclConfig_t, maxCTAs));
  EXPECT_EQ(offsetof(Config, net_name), offsetof(ncclConfig_t, netName));
  EXPECT_EQ(ours.size, offsetof(ncclConfig_t, netName) + sizeof theirs.netName);
}

}  // namespace
}  // namespace ringbench::nccl
