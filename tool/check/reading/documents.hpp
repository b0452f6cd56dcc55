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

// Gives the case the rules' documents, and queries of their own if they need them. That needs every
// batch row to be filled with the same ones, and any query documents that the case has to be
// theirs. The result is unset otherwise.
std::optional<Case> with_documents_of(const reference::MaskRules& rules, Case c);

}  // namespace ringbench
