#include "tool/report/progress_line.hpp"

#include <cmath>
#include <cstdio>

namespace ringbench {
namespace {

constexpr const char* kEraseLine = "\r\033[K";

std::vector<const Case*> cases_of(const std::vector<Scheduled>& schedule) {
  std::vector<const Case*> cases;
  for (const Scheduled& s : schedule) {
    if (!s.skip) cases.push_back(&s.job.c);
  }
  return cases;
}

}  // namespace

ProgressLine::ProgressLine(const std::vector<Scheduled>& schedule) : labels_(cases_of(schedule)) {
  for (const Scheduled& s : schedule) {
    count_ += s.skip ? 0 : 1;
    total_ += s.skip ? 0 : s.seconds;
  }
}

ProgressLine::~ProgressLine() {
  if (columns_ > 0 && shown_) std::fputs(kEraseLine, stderr);
}

void ProgressLine::start(const Scheduled& job) {
  finished_ += current_estimate_;
  current_estimate_ = job.seconds;
  current_ = labels_.name(job.job.c);
  ++started_;
  job_ = {};
  if (columns_ == 0) shown_ = false;
}

// The estimates, scaled by how the finished jobs compared with theirs.
double ProgressLine::seconds_left() const {
  constexpr double kTrust = 2;  // seconds of evidence that the estimates themselves are worth
  const double pace = (run_.seconds() - job_.seconds() + kTrust) / (finished_ + kTrust);
  return pace * (total_ - finished_) - std::min(job_.seconds(), pace * current_estimate_);
}

void ProgressLine::tick() {
  const bool due = columns_ > 0 ? since_drawn_.seconds() > 0.2 : !shown_ && run_.seconds() > 5;
  if (!due) return;
  since_drawn_ = {};
  shown_ = true;
  const double left = std::max(seconds_left(), 1.0);
  const std::string status =
      text("{}/{}, about {} left: {}", started_, count_,
           left < 120 ? text("{:.0f} s", left) : duration_text(left), current_);
  if (columns_ == 0) return tell("case", status);
  constexpr int kBarWidth = 20;
  const auto filled = static_cast<size_t>(kBarWidth * run_.seconds() / (run_.seconds() + left));
  const std::string line = text("[{:<{}}] {}", std::string(filled, '='), kBarWidth, status);
  std::fputs((kEraseLine + line.substr(0, columns_ - 1)).c_str(), stderr);
}

}  // namespace ringbench
