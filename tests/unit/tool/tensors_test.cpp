// These tests hold the table of tensors to itself, and to the ports of the plans.
#include "tool/problem/tensors.hpp"

#include <gtest/gtest.h>

#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

std::vector<int64_t> axis_lengths(const Shape& s) { return {s.batch, s.rows, s.heads, s.dim}; }

// No two extents are equal, so that one cannot pass for another.
Case case_of_distinct_extents() {
  return {.seq_len = 11,
          .query_len = 7,
          .batch = 3,
          .heads = 6,
          .kv_heads = 2,
          .head_dim = 8,
          .value_dim = 5,
          .dtype = DType::fp16,
          .alibi = true,
          .sinks = true,
          .backward = true};
}

TEST(TensorTable, EverySpellingNamesItsOwnRow) {
  for (const TensorTraits& row : tensor_table()) {
    EXPECT_EQ(tensor_named(row.name), row.id) << row.name;
    for (const std::string& other : spellings_of(row.id)) {
      EXPECT_EQ(tensor_named(other), row.id) << other;
    }
  }
}

TEST(TensorTable, SpellingsIgnoreCaseAndPunctuation) {
  EXPECT_EQ(tensor_named("Q.grad"), TensorId::dq);
  EXPECT_EQ(tensor_named(" Softmax-LSE "), TensorId::lse);
  EXPECT_EQ(tensor_named("Decoder.Segment_IDs"), TensorId::segment_ids);
  EXPECT_EQ(tensor_named("dropout_mask"), TensorId::unknown);
  EXPECT_EQ(tensor_named(""), TensorId::unknown);
}

TEST(TensorTable, AGradientHasTheShapeAndDtypeOfItsTensor) {
  Case c = case_of_distinct_extents();
  c.query_len = c.seq_len;  // The layer needs this.
  for (const TensorTraits& row : tensor_table()) {
    if (!row.gradient_of) continue;
    EXPECT_EQ(axis_lengths(shape_of(c, row.id)), axis_lengths(shape_of(c, *row.gradient_of)))
        << row.name;
    EXPECT_EQ(dtype_of(c, row.id), dtype_of(c, *row.gradient_of)) << row.name;
  }
}

TEST(TensorTable, ThePortsOfOneRankHaveItsShapesAndDtypes) {
  Case paged = case_of_distinct_extents();
  paged.backward = false;
  paged.page_size = 4;
  Case layer = case_of_distinct_extents();
  layer.query_len = layer.seq_len;
  layer.packing = Packing::qkvpacked;
  layer.layer.dim = 9;
  for (const Case& c : {case_of_distinct_extents(), paged, layer}) {
    const Ports ports = plan_of(c).ports(0);
    for (const std::vector<Port>& list : {ports.inputs, ports.outputs}) {
      for (const Port& port : list) {
        Shape shape = shape_of(c, port.tensor);
        if (is_cache(port.tensor)) shape.batch = port.view.shape.batch;
        EXPECT_EQ(axis_lengths(port.view.shape), axis_lengths(shape)) << name_of(port.tensor);
        EXPECT_EQ(port.view.dtype, dtype_of(c, port.tensor)) << name_of(port.tensor);
      }
    }
  }
}

}  // namespace
}  // namespace ringbench
