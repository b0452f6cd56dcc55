// These show progress and the time left, on standard error. A terminal gets a bar that is redrawn.
// A log gets an occasional line, and only once the work has proved to be long.
#pragma once

#include "tool/base/clock.hpp"
#include "tool/cases/schedule.hpp"
#include "tool/report/case_labels.hpp"
#include "tool/report/document/terminal.hpp"

namespace ringbench {

// This is for a run of cases. A log gets at most one line for each, and one for shrinking.
class ProgressLine {
 public:
  explicit ProgressLine(const std::vector<ScheduledJob>& schedule);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();  // It erases the bar.

  // Says that the last job has finished, and that this one begins. Any job after the schedule's
  // last is a repeat.
  void start(const ScheduledJob& job);

  // Says that a function's failure is being shrunk, and that this case is tried now.
  void shrink(const Case& c);

  // Shows the progress if that is due. It is cheap enough to call often.
  void tick();

 private:
  bool draws_bar() const { return columns_ > 0; }
  bool is_due() const;
  double seconds_left() const;

  CaseLabels labels_;
  int columns_ = progress_columns();
  int64_t job_count_ = 0;
  int64_t jobs_started_ = 0;
  std::string current_name_;
  bool runs_function_ = false;  // Its cases are many and short, so a log gets only some.
  bool is_shrinking_ = false;
  Stopwatch since_run_began_, since_job_began_, since_drawn_;
  // These are the schedule's estimates in seconds, for all jobs, the finished ones and the current.
  double total_estimate_ = 0, finished_estimate_ = 0, current_estimate_ = 0;
  bool shown_ = false;  // In a log, it says whether the current job has had its line.
};

// This is for one piece of work that says how far it has come. Short work shows nothing.
class ShareProgress {
 public:
  explicit ShareProgress(std::string activity) : activity_(std::move(activity)) {}
  ShareProgress(const ShareProgress&) = delete;
  ShareProgress& operator=(const ShareProgress&) = delete;
  ~ShareProgress();  // It erases the bar.

  // `share` is from 0 to 1. If it falls, the work is taken to have begun again.
  void show(double share);

 private:
  bool is_due() const;

  std::string activity_;
  int columns_ = progress_columns();
  Stopwatch since_began_, since_pass_began_, since_drawn_;
  double share_ = 0;
  double first_share_ = 0;  // This is the share at which `since_pass_began_` was started.
  bool started_ = false;
  bool shown_ = false;
};

}  // namespace ringbench
