// A zigzag starts afresh in each document. This finds it when the documents come from the files,
// even from ids that are themselves sharded by that zigzag.
#pragma once

#include "tool/check/reading/placed_tensor.hpp"

namespace ringbench {

// The result is unset if the files say nothing of documents that the case does not.
std::optional<FileShards> zigzag_within_file_documents(const InputFile& file, const Case& c,
                                                       int ranks);

}  // namespace ringbench
