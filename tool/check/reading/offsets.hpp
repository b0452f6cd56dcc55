// These functions read the cu_seqlens family, which gives packed documents by their offsets.
#pragma once

#include "tool/check/reading/whole_numbers.hpp"

namespace ringbench {

struct OffsetDocuments {
  TensorId source = TensorId::cu_seqlens;
  reference::ByBatchRow<reference::Document> documents;
  // Each document's room begins at one of these, and has its padding at the end.
  TokenValues query_starts, key_starts;
};

// The result is unset if the files have no offsets. This refuses offsets that contradict each other
// or the case's lengths.
std::optional<OffsetDocuments> read_offsets(const TensorSet& tensors, const Case& c);

}  // namespace ringbench
