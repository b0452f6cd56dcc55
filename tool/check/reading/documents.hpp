// This reads the packed documents, which a flag, offsets, segment ids and position ids can each
// give. Where several do, they must agree.
#pragma once

#include "tool/check/reading/whole_numbers.hpp"

namespace ringbench {

// The documents as one of those gives them: as runs of tokens, or else by ids.
struct GivenDocuments {
  std::string source;  // This is the flag, or the file's name for the tensor.
  reference::ByBatchRow<reference::Document> runs;
  TokenValues query_ids, key_ids;
};

// `padding` has the case's sizes and its padding, but no documents. The result is unset if nothing
// gives documents.
std::optional<GivenDocuments> read_documents(const PlacedFiles& files,
                                             const reference::MaskRules& padding);

// The documents' lengths as a Case has them, which needs every batch row to be filled with the same
// ones. The result is unset otherwise.
std::optional<std::vector<int64_t>> lengths_for_case(const reference::MaskRules& rules);

}  // namespace ringbench
