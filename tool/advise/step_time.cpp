#include "tool/advise/step_time.hpp"

#include <algorithm>

#include <cmath>

#include "tool/plan/algorithms.hpp"
#include "tool/plan/cost.hpp"

namespace ringbench {
namespace {

// The times that a framework's ring reads or writes its fp32 output at each hop: it widens the
// block's result, and subtracts, scales and adds in a kernel each. Stripes also slice their
// tensors by one token, and copy the slice back. Both are fitted.
constexpr double kMergePasses = 7.5;
constexpr double kStripedMergePasses = 14;

constexpr double kTrainingFlops = 3.5;  // of both passes, over the forward pass's

double bytes_of(const View& view) {
  return view ? static_cast<double>(view.shape.elements()) * size_of(view.dtype) : 0;
}

// What an operation reads and writes beside attention. A profile's backward rate includes clearing
// the gradients' sums, dout . out, and rounding the sums.
struct Traffic {
  double operator()(const op::Copy& o) const {
    if (o.source.dtype != o.target.dtype) return 0;
    return bytes_of(o.target) + bytes_of(o.source) + bytes_of(o.addend);
  }
  double operator()(const op::MoveTokens& o) const {
    return 2 * std::min(bytes_of(o.target), bytes_of(o.source));
  }
  double operator()(const op::Weigh& o) const { return 2 * bytes_of(o.sums); }
  double operator()(const op::Normalize& o) const { return 2 * bytes_of(o.sums); }
  double operator()(const auto& /*operation*/) const { return 0; }
};

// On a CPU, the rank's own core adds what a reduce-scatter brings, in two reads and a write.
double bytes_added_on_arrival(const Step& step, int ranks) {
  double bytes = 0;
  for (const Transfer& transfer : step.transfers) {
    if (transfer.kind == TransferKind::reduce_scatter) bytes += 3 * payload_bytes(transfer, ranks);
  }
  return bytes;
}

template <class Kind>
bool any_is(std::span<const Step> steps) {
  return std::ranges::any_of(steps, [](const Step& step) {
    return std::ranges::any_of(step.operations,
                               [](const Operation& o) { return std::holds_alternative<Kind>(o); });
  });
}

// A row of a causal sequence sees half of it, and costs its overhead besides.
double seconds_a_flop(const Profile::Rate& rate) {
  const double keys = static_cast<double>(rate.seq_len + 1) / 2;
  return keys / (keys + rate.overhead_keys) / (rate.value * 1e12);
}

const Profile::Link& link_of(const Profile& profile, Exchange exchange) {
  return *std::ranges::find(profile.links, exchange, &Profile::Link::exchange);
}

// That follow one another between nodes. A reduction takes a ring or a tree, whichever has fewer.
double network_hops(Exchange exchange, int nodes) {
  if (exchange == Exchange::all_reduce) return 2 * std::min(nodes - 1.0, 1 + std::log2(nodes));
  return exchange == Exchange::all_gather ? nodes - 1 : std::min(nodes - 1, 1);
}

}  // namespace

int ulysses_group(const Case& c) {
  return c.algorithm == "ulysses" ? c.ranks : std::max(static_cast<int>(c.ulysses_size), 1);
}

Seconds& Seconds::add(const Seconds& other, double times) {
  pairs += times * other.pairs;
  overhead += times * other.overhead;
  copies += times * other.copies;
  link += times * other.link;
  return *this;
}

StepTimer::StepTimer(const Case& c, const Plan& plan, const Machine& machine, double flop_scale)
    : c_(c),
      plan_(plan),
      hardware_(machine.hardware),
      profile_(hardware_.profile),
      ranks_per_node_(std::min(machine.ranks_per_node, c.ranks)),
      group_(ulysses_group(c)),
      decodes_(decodes(c)),
      flops_a_pair_(2 * static_cast<double>(c.head_dim + c.value_dim) * flop_scale),
      bytes_per_second_(profile_.memory_gb_per_s * 1e9) {
  if (profile_.shared_gb_per_s > 0 && ranks_per_node_ > 1)
    bytes_per_second_ =
        std::min(bytes_per_second_, profile_.shared_gb_per_s * 1e9 / ranks_per_node_);
  const auto price = [&](const Profile::Rate& rate, double passes) {
    const double pair = passes * flops_a_pair_ * seconds_a_flop(rate);
    return Price{pair, pair * rate.overhead_keys};
  };
  forward_ = price(profile_.forward_tflops, 1);
  const Price both = price(profile_.training_tflops, kTrainingFlops);
  backward_ = {std::max(both.pair - forward_.pair, 0.0), std::max(both.row - forward_.row, 0.0)};
}

// A GPU does two things at once, and a CPU's core one after the other.
double StepTimer::side_by_side(double first, double second) const {
  return profile_.placement.device == DeviceKind::cpu ? first + second : std::max(first, second);
}

double StepTimer::pairs_of(const op::Pairing& p) const {
  return static_cast<double>(count_pairs(plan_.visibility, p.queries, p.keys)) *
         static_cast<double>(p.q.shape.heads);
}

double StepTimer::merge_seconds(const op::Pairing& p) const {
  if (!hardware_.framework_stack) return 0;
  const double passes =
      c_.algorithm == "striped" && is_causal(c_.mask) ? kStripedMergePasses : kMergePasses;
  const Shape& q = p.q.shape;
  return passes * static_cast<double>(q.batch * q.rows * q.heads * c_.value_dim) * sizeof(float) /
         bytes_per_second_;
}

void StepTimer::add(Seconds& time, const op::Attend& o) const {
  const op::Pairing& p = o.pairing;
  const double pairs = pairs_of(p);
  if (o.prior.out) time.copies += merge_seconds(p);
  if (decodes_) {  // a key is read once for its whole group of heads
    const double bytes = pairs / static_cast<double>(c_.group()) *
                         static_cast<double>((c_.head_dim + c_.value_dim) * size_of(c_.dtype));
    time.pairs += side_by_side(bytes / bytes_per_second_,
                               pairs * flops_a_pair_ / (profile_.decode_tflops * 1e12));
    return;
  }
  time.pairs += pairs * forward_.pair;
  time.overhead += static_cast<double>(c_.batch * p.q.shape.rows * p.q.shape.heads) * forward_.row;
}

// The backward kernel's rows are keys. A ring gives it a piece of a block at a time, and a
// framework merges once for the whole block.
void StepTimer::add(Seconds& time, const op::AttendBackward& o) const {
  const op::Pairing& p = o.pairing;
  const int64_t keys = p.kv.k.shape.rows;
  time.pairs += pairs_of(p) * backward_.pair;
  time.overhead += static_cast<double>(c_.batch * keys * p.q.shape.heads) * backward_.row;
  if (keys == c_.seq_len) return;
  const double block_keys = static_cast<double>(c_.seq_len) * group_ / c_.ranks;
  time.copies += merge_seconds(p) * static_cast<double>(keys) / block_keys;
}

Exchange StepTimer::exchange_of(const Transfer& transfer, int rank) const {
  if (c_.algorithm == "allgather") return Exchange::all_gather;  // its reduce-scatter is as fast
  if (transfer.peer < 0) return Exchange::all_reduce;
  return transfer.peer / group_ == rank / group_ ? Exchange::all_to_all : Exchange::ring;
}

// Within a node: one message's, and a share of the rest for each further rank.
double StepTimer::latency(Exchange exchange, int ranks) const {
  const double whole = link_of(profile_, exchange).latency_us;
  const double first = std::min(whole, link_of(profile_, Exchange::ring).latency_us);
  return (first + (whole - first) * (ranks - 1) / std::max(profile_.ranks - 1, 1)) / 1e6;
}

double StepTimer::transfer_seconds(const Step& step, int rank) const {
  const Exchange exchange = exchange_of(step.transfers.front(), rank);
  struct Way {
    double near = 0, far = 0;
  } out, in;
  for (const Transfer& transfer : step.transfers) {
    Way& way = transfer.kind == TransferKind::receive ? in : out;
    const bool far = transfer.peer < 0 ? c_.ranks > ranks_per_node_
                                       : transfer.peer / ranks_per_node_ != rank / ranks_per_node_;
    const double share = exchange == Exchange::all_reduce ? 2.0 * (c_.ranks - 1) / c_.ranks : 1;
    (far ? way.far : way.near) += share * payload_bytes(transfer, c_.ranks);
  }
  const double link = link_of(profile_, exchange).gb_per_s * 1e9;
  const double start = latency(exchange, ranks_per_node_);
  const double near = std::max(out.near, in.near);
  const double far = std::max(out.far, in.far);
  if (far == 0) return start + near / link;

  // NCCL's own collectives run a ring through each card of the group, and so pool them. A
  // framework's all-gather is taken to be one at any length.
  const bool pooled = step.transfers.front().peer < 0 ||
                      (exchange == Exchange::all_gather && hardware_.framework_stack);
  const double card = hardware_.network->gb_per_s * 1e9;
  const double hops = network_hops(exchange, static_cast<int>(ceil_div(c_.ranks, ranks_per_node_)));
  return start + hops * hardware_.network->hop_us / 1e6 +
         (pooled ? (near + far) / std::min(link, card * ranks_per_node_)
                 : std::max(near / link, far / std::min(link, card)));
}

Seconds StepTimer::busy_time(const Step& step) const {
  Seconds time;
  // On a CPU nothing is launched, and only attention has anything to set up.
  const bool launches = profile_.placement.device == DeviceKind::cuda ||
                        any_is<op::Attend>({&step, 1}) || any_is<op::AttendBackward>({&step, 1});
  if (launches && !step.operations.empty()) time.overhead = profile_.launch_us / 1e6;
  for (const Operation& operation : step.operations) {
    if (const auto* o = std::get_if<op::Attend>(&operation)) add(time, *o);
    if (const auto* o = std::get_if<op::AttendBackward>(&operation)) add(time, *o);
    time.copies += std::visit(Traffic{}, operation) / bytes_per_second_;
  }
  if (profile_.placement.device == DeviceKind::cpu) {
    time.copies += bytes_added_on_arrival(step, c_.ranks) / bytes_per_second_;
  }
  return time;
}

// A framework waits for an all-gather before it computes. Its backward ring takes a block whole, so
// the work of either half hides the transfers of both.
Seconds StepTimer::time(std::span<const Step> steps, int rank) const {
  const bool waits = hardware_.framework_stack && c_.algorithm == "allgather";
  const bool whole = hardware_.framework_stack && !waits && any_is<op::AttendBackward>(steps) &&
                     !any_is<op::Attend>(steps);
  Seconds time;
  double ring_work = 0;
  double ring_transfers = 0;
  for (const Step& step : steps) {
    const Seconds busy = busy_time(step);
    time.add(busy);
    if (step.transfers.empty()) continue;
    const double transfers = transfer_seconds(step, rank);
    if (whole && exchange_of(step.transfers.front(), rank) == Exchange::ring) {
      ring_work += busy.total();
      ring_transfers += transfers;
    } else {
      time.link += waits ? transfers : side_by_side(busy.total(), transfers) - busy.total();
    }
  }
  time.link += side_by_side(ring_work, ring_transfers) - ring_work;
  return time;
}

}  // namespace ringbench
