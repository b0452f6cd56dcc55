// This is the kernel model: how long one call of attention takes on one device. The formulas
// in kernel_time.cpp must match those that scripts/fit_profiles.py fits.
#pragma once

#include "tool/advise/attention/library_kernel.hpp"
#include "tool/advise/attention/work_scale.hpp"
#include "tool/plan/plan.hpp"

namespace ringbench {

// This is a time in seconds, without the call's launch.
struct KernelTime {
  double pairs = 0;     // The arithmetic or the reading would take this long on a full device.
  double overhead = 0;  // This is for the fixed cost of each row, and for idle multiprocessors.
};

// It refers to the case, the plan and the hardware, which must outlive it.
class KernelTimer {
 public:
  // One rank's memory moves `bytes_per_second`.
  KernelTimer(const Case& c, const Plan& plan, const Hardware& hardware, const KernelUse& use,
              const WorkScale& scale, double bytes_per_second);

  KernelTime forward(const op::Pairing& pairing) const;
  KernelTime backward(const op::Pairing& pairing) const;

  // Returns the fixed time of a step that has attention.
  double launch_seconds() const { return launch_seconds_; }

  // Returns the time in which prefill writes the keys and values of these queries' own tokens to a
  // paged cache, or 0 if there is no such cache.
  double cache_write_seconds(const op::Pairing& pairing) const;

 private:
  // These are one pass's costs, for one head.
  struct PassCost {
    double seconds_per_pair = 0;
    double seconds_per_row = 0;
  };

  void use_profile_rates(double speed);
  void use_prefill_fit(const PrefillFit& fit, double speed);

  double pairs_of(const op::Pairing& pairing) const;
  KernelTime tiled(const PassCost& cost, double pairs, double rows, int64_t columns) const;
  KernelTime decode(const op::Pairing& pairing) const;
  KernelTime split_decode(double bytes, double kv_heads) const;

  const Case& c_;
  const Plan& plan_;
  const Hardware& hardware_;
  KernelUse use_;
  WorkScale scale_;
  bool decodes_;
  double bytes_per_second_;
  double bytes_per_key_;       // This is for one KV head.
  double flops_per_pair_ = 0;  // This is for one head, in the forward pass.
  double launch_seconds_;

  PassCost forward_, backward_;
  double tail_rows_ = 0;  // The longest tile delays the device as much as so many such rows.
  double tail_exponent_ = 0;
  double write_seconds_per_key_ = 0;

  const DecodeFit* split_fit_ = nullptr;  // Without it, decode uses the whole device.
  double read_bytes_per_second_;
  double multiprocessor_bytes_per_second_ = 0;
};

// Makes the hardware describe the user's own kernel, which reaches `tflops` in this phase at their
// head dim. For decode that is the forward rate. The other phases' rates are scaled alike.
void set_attention_tflops(Hardware& hardware, ModelPhase phase, double tflops);

}  // namespace ringbench
