// Makes sure, before a command does any work, that the files it is to write destroy nothing.
#pragma once

#include "tool/cli/options.hpp"
#include "tool/formats/output_kind.hpp"

namespace ringbench {

// The paths that the flags name for reading.
std::vector<std::string> input_paths_of(const Options& options);

// Refuses an output that would replace an input, another output, or a file of another kind. Empty
// files, devices and pipes may always be written. Then it fails if an output could not be written.
//
// `json_kind` is what --json writes for this command. `other_inputs` are the files and folders that
// it reads beside those that `options` name.
void require_safe_outputs(const Options& options, OutputKind json_kind,
                          std::vector<std::string> other_inputs = {});

}  // namespace ringbench
