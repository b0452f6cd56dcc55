// These are the labels of the fields of a case that the rule in case_fields.hpp does not suit.
#pragma once

#include "tool/problem/case_fields.hpp"

namespace ringbench {

FieldLabel no_label(const Case& c);
FieldLabel queries_label(const Case& c);
FieldLabel batch_label(const Case& c);
FieldLabel heads_label(const Case& c);
FieldLabel dims_label(const Case& c);
FieldLabel dtype_label(const Case& c);
FieldLabel mask_label(const Case& c);
FieldLabel window_label(const Case& c);
FieldLabel window_size_label(const Case& c);
FieldLabel chunk_label(const Case& c);
FieldLabel block_causal_label(const Case& c);
FieldLabel kv_dtype_label(const Case& c);

}  // namespace ringbench
