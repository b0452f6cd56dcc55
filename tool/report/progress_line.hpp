// Progress and time left, on standard error: a bar on a terminal, and otherwise a line for each
// case once a run has proved to be long.
#pragma once

#include "tool/base/clock.hpp"
#include "tool/cases/schedule.hpp"
#include "tool/report/case_labels.hpp"

namespace ringbench {

class ProgressLine {
 public:
  explicit ProgressLine(const std::vector<Scheduled>& schedule);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void start(const Scheduled& job);
  void tick();

 private:
  double seconds_left() const;

  CaseLabels labels_;
  int columns_ = progress_columns();
  int64_t count_ = 0;
  int64_t started_ = 0;
  std::string current_;
  Stopwatch run_, job_, since_drawn_;
  // Estimated seconds: of all jobs, of the finished ones, and of the current one.
  double total_ = 0, finished_ = 0, current_estimate_ = 0;
  bool shown_ = false;
};

}  // namespace ringbench
