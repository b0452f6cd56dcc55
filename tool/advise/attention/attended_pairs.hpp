// This finds the share of a dense plan's pairs that a layer attends to, when its keys are
// compressed or picked, or its sequence is several documents.
#pragma once

#include <span>

#include "tool/advise/attention/layer_cases.hpp"

namespace ringbench {

// Sets the part's `scale.pairs`. With documents it may also change the case's mask, so that the
// plan has work and traffic at the hops at which a plan with the documents would.
void account_for_attended_pairs(std::span<const int64_t> documents,
                                std::span<const int64_t> query_documents, LayerPart& part);

}  // namespace ringbench
