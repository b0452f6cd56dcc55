#include "tool/report/progress_line.hpp"

#include <algorithm>
#include <cstdio>

#include "tool/base/text.hpp"
#include "tool/report/document/escape.hpp"

namespace ringbench {
namespace {

constexpr const char* kEraseLine = "\r\033[K";
constexpr double kSecondsBetweenRedraws = 0.2;
constexpr double kSecondsBeforeLogging = 5;

std::vector<const Case*> cases_to_run(const std::vector<ScheduledJob>& schedule) {
  std::vector<const Case*> cases;
  for (const ScheduledJob& s : schedule) {
    if (!s.skip) cases.push_back(&s.job.c);
  }
  return cases;
}

// The estimate is too rough for fractions of a second.
std::string time_left_text(double seconds) {
  if (seconds < 120) return text("{:.0f} s", seconds);
  return duration_text(seconds);
}

void draw_progress_bar(double share, const std::string& status, int columns) {
  constexpr int kBarWidth = 20;
  const auto filled = static_cast<size_t>(kBarWidth * share);
  const std::string line =
      text("[{:<{}}] {}", std::string(filled, '='), kBarWidth, printable(status));
  // A line that reached the last column would wrap, and could not be erased.
  std::fputs((kEraseLine + line.substr(0, columns - 1)).c_str(), stderr);
}

}  // namespace

ProgressLine::ProgressLine(const std::vector<ScheduledJob>& schedule)
    : labels_(cases_to_run(schedule)) {
  for (const ScheduledJob& s : schedule) {
    if (s.skip) continue;
    ++job_count_;
    total_estimate_ += s.seconds;
  }
}

ProgressLine::~ProgressLine() {
  if (draws_bar() && shown_) std::fputs(kEraseLine, stderr);
}

void ProgressLine::start(const ScheduledJob& job) {
  finished_estimate_ += current_estimate_;
  current_estimate_ = job.seconds;
  current_name_ = labels_.name(job.job.c);
  ++jobs_started_;
  since_job_began_ = {};
  runs_function_ = job.job.c.has_impl();
  is_shrinking_ = false;
  if (!draws_bar()) shown_ = false;
}

void ProgressLine::shrink(const Case& c) {
  if (!is_shrinking_ && !draws_bar()) shown_ = false;
  is_shrinking_ = true;
  current_name_ = labels_.name(c);
}

bool ProgressLine::is_due() const {
  if (draws_bar()) return since_drawn_.seconds() > kSecondsBetweenRedraws;
  if (jobs_started_ == 0) return false;
  if (runs_function_ && since_drawn_.seconds() < kSecondsBeforeLogging) return false;
  return !shown_ && since_run_began_.seconds() > kSecondsBeforeLogging;
}

// The remaining estimates are scaled by how long the finished jobs took against theirs.
double ProgressLine::seconds_left() const {
  // Adding this to both sides keeps the first few short jobs from moving the scale far from 1.
  constexpr double kPriorSeconds = 2;
  const double current_seconds = since_job_began_.seconds();
  const double finished_seconds = since_run_began_.seconds() - current_seconds;
  const double scale = (finished_seconds + kPriorSeconds) / (finished_estimate_ + kPriorSeconds);
  return scale * (total_estimate_ - finished_estimate_) -
         std::min(current_seconds, scale * current_estimate_);
}

void ProgressLine::tick() {
  if (!is_due()) return;
  since_drawn_ = {};
  shown_ = true;
  const double left = std::max(seconds_left(), 1.0);
  std::string status = text("{}/{}, about {} left: {}", jobs_started_, job_count_,
                            time_left_text(left), current_name_);
  if (jobs_started_ > job_count_) status = "timing a baseline again: " + current_name_;
  if (jobs_started_ == 0) status = "starting Python";
  if (is_shrinking_) status = "shrinking a failure: " + current_name_;
  if (!draws_bar()) {
    tell("case", status);
    return;
  }
  const double elapsed = since_run_began_.seconds();
  draw_progress_bar(elapsed / (elapsed + left), status, columns_);
}

ShareProgress::~ShareProgress() {
  if (columns_ > 0 && shown_) std::fputs(kEraseLine, stderr);
}

bool ShareProgress::is_due() const {
  constexpr double kSecondsBeforeDrawing = 2;
  constexpr double kSecondsBetweenLines = 30;
  if (!shown_)
    return since_began_.seconds() > (columns_ > 0 ? kSecondsBeforeDrawing : kSecondsBeforeLogging);
  return since_drawn_.seconds() > (columns_ > 0 ? kSecondsBetweenRedraws : kSecondsBetweenLines);
}

void ShareProgress::show(double share) {
  share = std::clamp(share, 0.0, 1.0);
  if (!started_ || share < share_) {
    since_pass_began_ = {};
    first_share_ = share;
    started_ = true;
  }
  share_ = share;
  if (share == first_share_ || share == 1 || !is_due()) return;
  since_drawn_ = {};
  shown_ = true;
  const double left = since_pass_began_.seconds() * (1 - share) / (share - first_share_);
  const std::string status = text("{:.0f}%, about {} left: {}", 100 * share,
                                  time_left_text(std::max(left, 1.0)), activity_);
  if (columns_ > 0) {
    draw_progress_bar(share, status, columns_);
  } else {
    tell("progress", status);
  }
}

}  // namespace ringbench
