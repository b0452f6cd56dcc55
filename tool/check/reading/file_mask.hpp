// This joins all that the flags and the files say of the mask into one set of rules.
#pragma once

#include "tool/base/parallel_for.hpp"
#include "tool/check/reading/placed_tensor.hpp"

namespace ringbench {

struct FileMask {
  reference::MaskRules rules;
  std::vector<std::string> words;  // There is a clause for each rule that a tensor gives.
  std::string documents_source;    // It is empty if nothing gives documents.
};

FileMask read_mask(const PlacedFiles& files, ParallelFor& parallel);

// Adds a rule to the pattern that `rules` may already have.
void add_pattern(reference::MaskRules& rules, reference::AddBias pattern);

// As why_invalid, for a case whose --query-documents may be about to get documents from the files.
std::optional<std::string> why_invalid_before_reading(Case c);

// Gives the case the padding and the documents of a file for --inputs. This refuses a mask that no
// case can express.
Case with_mask_of_file(const InputFile& file, Case c);

}  // namespace ringbench
