// How long one rank takes over steps of a plan, on given hardware (docs/advisor.md).
#pragma once

#include "tool/plan/plan.hpp"
#include "tool/problem/hardware.hpp"

namespace ringbench {

// Seconds, by what they are spent on.
struct Seconds {
  double pairs = 0;     // the kernel's, on visible pairs
  double overhead = 0;  // launches, and each row's own cost
  double copies = 0;    // merges too
  double link = 0;      // transfers that the rest does not hide

  double total() const { return pairs + overhead + copies + link; }
  Seconds& add(const Seconds& other, double times = 1);
};

// The ranks that trade heads with one another; 1 if none do.
int ulysses_group(const Case& c);

// Where a group of ranks lies: neighbours fill a node, then the next.
struct Machine {
  const Hardware& hardware;
  int ranks_per_node = 1;
};

class StepTimer {
 public:
  // `flop_scale` is for a kernel that does more arithmetic than the case's dims imply.
  StepTimer(const Case& c, const Plan& plan, const Machine& machine, double flop_scale);

  // Of one or two steps that follow one another.
  Seconds time(std::span<const Step> steps, int rank) const;

 private:
  // Of one visible pair of one head, and of one row of one head.
  struct Price {
    double pair = 0, row = 0;
  };

  void add(Seconds& time, const op::Attend& o) const;
  void add(Seconds& time, const op::AttendBackward& o) const;
  Seconds busy_time(const Step& step) const;
  double pairs_of(const op::Pairing& p) const;
  double merge_seconds(const op::Pairing& p) const;
  double side_by_side(double first, double second) const;

  Exchange exchange_of(const Transfer& transfer, int rank) const;
  double latency(Exchange exchange, int ranks) const;
  double transfer_seconds(const Step& step, int rank) const;

  const Case& c_;
  const Plan& plan_;
  const Hardware& hardware_;
  const Profile& profile_;
  int ranks_per_node_;
  int group_;
  bool decodes_;
  double flops_a_pair_;
  double bytes_per_second_;  // of memory
  Price forward_, backward_;
};

}  // namespace ringbench
