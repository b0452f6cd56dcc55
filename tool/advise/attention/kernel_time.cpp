#include "tool/advise/attention/kernel_time.hpp"

#include <algorithm>
#include <cmath>

#include "tool/advise/attention/mask_reach.hpp"
#include "tool/base/text.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/plan/cost.hpp"

namespace ringbench {
namespace {

// The two passes together do this many times the arithmetic of the forward pass.
constexpr double kTrainingFlopsRatio = 3.5;

// These are the exponents of smooth_maximum. A profile's own rate was measured with some idle
// multiprocessors already, so its exponent is the larger.
constexpr double kPagedTailExponent = 1.2;
constexpr double kStatedTailExponent = 2;
constexpr double kDecodeExponent = 4;

// A burst of this length is throttled half as much as a sustained load.
constexpr double kThrottleSeconds = 3e-3;

// The result is the sum for an exponent of 1, and nears the maximum as the exponent grows.
double smooth_maximum(double a, double b, double exponent) {
  const double larger = std::max(a, b);
  const double smaller = std::min(a, b);
  if (smaller <= 0) return larger;
  return larger * std::pow(1 + std::pow(smaller / larger, exponent), 1 / exponent);
}

// A profile's rate is for a whole causal sequence, in which the mean row sees half of the keys and
// also pays its fixed cost. This takes the fixed cost out, to leave that of the arithmetic.
double seconds_per_flop(const Profile::Rate& rate) {
  const double keys = static_cast<double>(rate.seq_len + 1) / 2;
  return keys / (keys + rate.overhead_keys) / (rate.value * 1e12);
}

// Returns the share of a cache that has to come from memory. It rises steeply at L2's size.
double share_beyond_l2(const DecodeFit& fit, double bytes) {
  return 1 / (1 + std::pow(fit.l2_mib * (1 << 20) / bytes, 16));
}

}  // namespace

KernelTimer::KernelTimer(const Case& c, const Plan& plan, const Hardware& hardware,
                         const KernelUse& use, const WorkScale& scale, double bytes_per_second)
    : c_(c),
      plan_(plan),
      hardware_(hardware),
      use_(use),
      scale_(scale),
      decodes_(decodes(c)),
      bytes_per_second_(bytes_per_second),
      bytes_per_key_(static_cast<double>(c.kv_row_bytes()) * scale.key_bytes),
      launch_seconds_(hardware.profile.launch_us / 1e6),
      read_bytes_per_second_(bytes_per_second) {
  const LibraryKernel kernel = library_kernel(hardware, c, use);
  flops_per_pair_ = 2 * static_cast<double>(kernel.head_dim);
  if (scale.weighs_values) flops_per_pair_ += 2 * static_cast<double>(kernel.value_dim);
  if (decodes_) {
    if (!kernel.paged) return;
    const DecodeFit& fit = *decode_fit(hardware, use.cache);
    launch_seconds_ *= fit.launches;
    read_bytes_per_second_ *= fit.read_share;
    if (kernel.basis == RateBasis::roofline) return;
    split_fit_ = &fit;
    multiprocessor_bytes_per_second_ =
        bytes_per_second * fit_for_head_dim(fit.head_dims, kernel.head_dim).multiprocessor_share /
        (1 + static_cast<double>(c.group()) / fit.halving_group);
    return;
  }

  HeadDimFit of_dim;
  if (!hardware.head_dims.empty()) of_dim = fit_for_head_dim(hardware.head_dims, kernel.head_dim);
  tail_rows_ = of_dim.tail_rows * hardware.multiprocessors;
  if (kernel.basis == RateBasis::slow_kernel) of_dim.speed = kSlowKernelSpeed;
  if (kernel.paged) {
    use_prefill_fit(*hardware.prefill, of_dim.speed);
  } else {
    use_profile_rates(of_dim.speed);
  }
}

void KernelTimer::use_profile_rates(double speed) {
  const auto cost_at = [&](const Profile::Rate& rate, double passes) {
    const double per_pair = passes * flops_per_pair_ * seconds_per_flop(rate);
    return PassCost{.seconds_per_pair = per_pair, .seconds_per_row = per_pair * rate.overhead_keys};
  };
  const PassCost forward = cost_at(hardware_.profile.forward_tflops, 1);
  const PassCost both = cost_at(hardware_.profile.training_tflops, kTrainingFlopsRatio);
  forward_ = {.seconds_per_pair = forward.seconds_per_pair / speed,
              .seconds_per_row = forward.seconds_per_row / speed};

  // A profile has no rate for the backward pass alone, so it is the difference of the other two.
  // Only forward passes were measured by head dim, so the backward pass is never given their gain.
  const double backward_speed = std::min(speed, 1.0);
  backward_.seconds_per_pair =
      std::max(both.seconds_per_pair - forward.seconds_per_pair, 0.0) / backward_speed;
  backward_.seconds_per_row =
      std::max(both.seconds_per_row - forward.seconds_per_row, 0.0) / backward_speed;
  tail_exponent_ = kStatedTailExponent;
}

void KernelTimer::use_prefill_fit(const PrefillFit& fit, double speed) {
  const double burst_per_pair = flops_per_pair_ / (fit.tflops * speed * 1e12);
  // The burst is the whole layer's on one device. A rank's part of it would make splitting the
  // sequence seem to gain from a cooler chip.
  double sustained = 1;
  if (!use_.within_model) {
    const double burst = static_cast<double>(all_pairs(plan_.visibility)) * scale_.pairs *
                         static_cast<double>(c_.heads) * burst_per_pair;
    sustained = burst / (burst + kThrottleSeconds);
  }
  forward_.seconds_per_pair = burst_per_pair * (1 + fit.throttle * sustained);
  forward_.seconds_per_row = forward_.seconds_per_pair * fit.overhead_keys;
  tail_exponent_ = kPagedTailExponent;
  launch_seconds_ *= fit.launches;
  // The new keys and values are read, and then written.
  write_seconds_per_key_ = 2 * bytes_per_key_ / (fit.write_share * bytes_per_second_);
}

// A pair counts once for each head.
double KernelTimer::pairs_of(const op::Pairing& pairing) const {
  return static_cast<double>(count_pairs(plan_.visibility, pairing.queries, pairing.keys)) *
         static_cast<double>(pairing.q.shape.heads) * scale_.pairs;
}

// The kernel deals tiles of rows to the multiprocessors. A call lasts as long as all the tiles take
// on all of them, or as long as the longest tile takes on one. `rows` counts every head's, and each
// sees at most `columns`.
KernelTime KernelTimer::tiled(const PassCost& cost, double pairs, double rows,
                              int64_t columns) const {
  const double arithmetic = pairs * cost.seconds_per_pair;
  const double all_tiles = arithmetic + rows * cost.seconds_per_row;
  if (tail_rows_ == 0 || pairs == 0)
    return {.pairs = arithmetic, .overhead = all_tiles - arithmetic};

  // Under a causal mask the longest row sees twice what the mean row does.
  const double mean_row = pairs / rows;
  columns = std::min(columns, most_visible_keys(c_));
  const double longest_row =
      std::max(mean_row, std::min(2 * mean_row, static_cast<double>(columns)));
  const double longest_tile =
      tail_rows_ * (longest_row * cost.seconds_per_pair + cost.seconds_per_row);
  const double seconds = smooth_maximum(all_tiles, longest_tile, tail_exponent_);
  return {.pairs = arithmetic, .overhead = seconds - arithmetic};
}

KernelTime KernelTimer::forward(const op::Pairing& pairing) const {
  if (decodes_) return decode(pairing);
  const Shape& q = pairing.q.shape;
  return tiled(forward_, pairs_of(pairing), static_cast<double>(c_.batch * q.rows * q.heads),
               pairing.kv.k.shape.rows);
}

// The backward kernel's rows are keys.
KernelTime KernelTimer::backward(const op::Pairing& pairing) const {
  const Shape& q = pairing.q.shape;
  const auto rows = static_cast<double>(c_.batch * pairing.kv.k.shape.rows * q.heads);
  return tiled(backward_, pairs_of(pairing), rows, q.rows);
}

double KernelTimer::cache_write_seconds(const op::Pairing& pairing) const {
  const auto keys = static_cast<double>(c_.batch * pairing.q.shape.rows * pairing.kv.k.shape.heads);
  return keys * write_seconds_per_key_;
}

KernelTime KernelTimer::decode(const op::Pairing& pairing) const {
  const double pairs = pairs_of(pairing);
  // A key and its value are read once for all the query heads that share them.
  const double bytes = pairs / static_cast<double>(c_.group()) * bytes_per_key_;
  const double arithmetic = pairs * flops_per_pair_ / (hardware_.profile.decode_tflops * 1e12);
  KernelTime time{.pairs = bytes / read_bytes_per_second_};
  if (split_fit_ != nullptr && bytes > 0)
    time = split_decode(bytes, static_cast<double>(c_.batch * pairing.kv.k.shape.heads));

  // A GPU computes while it reads, whereas a CPU's core does one after the other.
  if (hardware_.profile.placement.device == DeviceKind::cpu) return {time.pairs + arithmetic};
  const double excess = std::max(arithmetic - time.pairs, 0.0);
  return {.pairs = time.pairs + excess, .overhead = std::max(time.overhead - excess, 0.0)};
}

// `kv_heads` counts those of every sequence. Reading is limited by the memory's bandwidth, or by
// the multiprocessors that the splits keep busy.
KernelTime KernelTimer::split_decode(double bytes, double kv_heads) const {
  const DecodeFit& fit = *split_fit_;
  const auto multiprocessors = static_cast<double>(hardware_.multiprocessors);
  const double keys = bytes / bytes_per_key_ / kv_heads;
  double splits = std::min({fit.max_splits, keys / fit.keys_per_split,
                            fit.splits_per_multiprocessor * multiprocessors / kv_heads});
  const bool cannot_split = fit.splits_only_groups && c_.group() == 1 && use_.cache != DType::fp8;
  if (splits < 1 || cannot_split) splits = 1;

  double from_memory = bytes / read_bytes_per_second_;
  if (!use_.within_model) from_memory *= share_beyond_l2(fit, bytes);
  const double busy = std::min(kv_heads * splits, multiprocessors);
  const double by_splits = bytes / (busy * multiprocessor_bytes_per_second_);
  const double reading = smooth_maximum(from_memory, by_splits, kDecodeExponent);
  const double at_full_rate = std::min(bytes / read_bytes_per_second_, reading);
  return {.pairs = at_full_rate,
          .overhead = reading - at_full_rate + (splits - 1) * fit.split_us / 1e6};
}

void set_attention_tflops(Hardware& hardware, ModelPhase phase, double tflops) {
  Profile& profile = hardware.profile;
  double stated = profile.forward_tflops.value;
  if (phase == ModelPhase::train) stated = profile.training_tflops.value;
  const double factor = tflops / stated;
  profile.forward_tflops.value *= factor;
  profile.training_tflops.value *= factor;
  profile.decode_tflops *= factor;
  profile.placement.kernel = text("your kernel at {:g} TFLOP/s", tflops);
  hardware.prefill.reset();
  hardware.head_dims.clear();
}

}  // namespace ringbench
