// Decides, before any worker starts, where each job runs, what it will take, and which cannot run.
#pragma once

#include "tool/cases/machine/site.hpp"
#include "tool/verify/expected.hpp"

namespace ringbench {

struct Scheduled {
  Job job;
  Placement placement;
  std::optional<std::string> skip;  // why it will not run
  double bytes_per_rank = 0;        // of the rank that needs most
  double seconds_per_run = 0;       // a rough estimate, as is
  double seconds = 0;               // that of the whole job
};

// What is done with each job besides checking it.
struct Examination {
  std::optional<TimingOptions> timing_options;  // if a passing case is to be timed
  std::string save_path;                        // for --save
  std::shared_ptr<RecentAnswers> answers = std::make_shared<RecentAnswers>();
};

// The result of a job that is skipped, or only listed.
Result unrun(const Scheduled& scheduled);

// The bytes of a case's inputs, held whole.
double input_bytes(const Case& c);

std::vector<Scheduled> schedule(const std::vector<Job>& jobs, const Site& site,
                                const Examination& examination);

}  // namespace ringbench
