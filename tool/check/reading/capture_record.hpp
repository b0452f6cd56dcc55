// What `ringbench.capture` records in the metadata of one rank's file. tool/python/ringbench/
// writes it. The key `ringbench_capture` marks the file, and gives the version, which is 1. Each
// member from `rank` on is under its own name, with numbers in decimal and lists joined by commas.
// Only `group`, `note` and `lost_gradients` may be absent.
#pragma once

#include <optional>

#include "tool/formats/tensors/stored_tensor.hpp"

namespace ringbench {

// Each setting is under the name of the flag that it stands for, as it would be typed after that.
using CaptureSettings = std::map<std::string, std::string, std::less<>>;

struct CaptureRecord {
  std::string path;
  std::vector<std::string> tensors;  // The file's names for them.
  CaptureSettings settings;

  int64_t rank = 0;   // It is counted within the group.
  int64_t ranks = 1;  // Those of the group.
  int64_t world = 1;  // Those of the whole job.
  // The job's ranks that form the group, such as "2,3". It is empty if the call named no group, and
  // `rank` and `ranks` are then the job's.
  std::string group;

  // These tell one call from another. Ranks that write to one folder count their calls to it alike,
  // and ranks with folders of their own count all their calls with the group alike.
  std::string run;     // It is an opaque id.
  std::string folder;  // So is this.
  int64_t call = 0;
  int64_t group_call = 0;
  int64_t backward = 0;  // The backward pass that gave the gradients, from 1, or 0 if none did.

  std::string time;  // As in ISO 8601 and in UTC, so that the later of two sorts last.
  std::string note;  // Why gradients are missing, if any are.
  // Their inputs need these gradients, but autograd has no path to them from the output.
  std::vector<std::string> lost_gradients;
};

// The record is unset if the file is not a capture's. One that is damaged is refused.
std::optional<CaptureRecord> capture_record_of(const TensorFile& file, const std::string& path);

}  // namespace ringbench
