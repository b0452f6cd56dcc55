// A Capture is the files that one call of `ringbench.capture` wrote on the ranks of a group.
#pragma once

#include "tool/check/reading/capture_record.hpp"

namespace ringbench {

struct Capture {
  // They are of one call, and in rank order. There are none if no file is a capture's.
  std::vector<CaptureRecord> ranks;
  // The files to read: those of `ranks`, and then any others.
  std::vector<std::string> paths;
  // The folders in which the job's other groups left their captures of the same name.
  std::vector<std::string> other_groups;

  explicit operator bool() const { return !ranks.empty(); }
};

// A capture's folder stands for its files. This refuses files that are not of one call.
Capture find_capture(const std::vector<std::string>& paths);

// Refuses a capture that lacks a rank's file, or whose ranks' gradients are not of one backward
// pass. `ignore` is what --ignore lists.
void require_whole_capture(const Capture& capture, const std::vector<std::string>& ignore);

// A capture whose attention may have lost a gradient cannot pass, unless --ignore names that.
void refuse_lost_gradients(const Capture& capture, const std::vector<std::string>& ignore);

// The capture's line under "Read as", and what a reader of its verdict should know.
std::string capture_reading(const Capture& capture);
std::vector<std::string> capture_notes(const Capture& capture);

}  // namespace ringbench
