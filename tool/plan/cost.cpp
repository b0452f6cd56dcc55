#include "tool/plan/cost.hpp"

#include <set>

#include "kernels/rowwise.hpp"

namespace ringbench {
namespace {

// The size of each buffer, and the steps in which it is in use.
class Lifetimes {
 public:
  Lifetimes(const Plan& plan, int rank) : steps_(plan.steps) {
    const Ports ports = plan.ports(rank);
    for (const std::vector<Port>* list : {&ports.inputs, &ports.outputs}) {
      for (const Port& port : *list) {
        note(port.view.span(), 0);
        note(port.view.span(), steps_ - 1);
      }
    }
  }

  void note(const Step& step, int64_t index) {
    for (const Transfer& transfer : step.transfers) note(transfer.span, index);
    for (const Operation& operation : step.operations) {
      const Accesses accesses = accesses_of(operation);
      for (const Span& span : accesses.reads) note(span, index);
      for (const Span& span : accesses.writes) note(span, index);
    }
  }

  std::map<Buffer, int64_t> sizes() const {
    std::map<Buffer, int64_t> sizes;
    for (const auto& [buffer, use] : uses_) sizes[buffer] = use.bytes;
    return sizes;
  }

  void add_to(RankCost& cost) const {
    for (const auto& [buffer, use] : uses_) {
      const auto bytes = static_cast<double>(use.bytes);
      cost.memory_bytes += bytes;
      for (int64_t index = use.first; index <= use.last; ++index)
        cost.steps[index].live_bytes += bytes;
    }
  }

 private:
  struct Use {
    int64_t bytes, first, last;
  };

  void note(const Span& span, int64_t index) {
    Use& use = uses_.try_emplace(span.buffer, Use{0, index, index}).first->second;
    use.bytes = std::max(use.bytes, (span.offset + span.count) * size_of(span.dtype));
    use.last = std::max(use.last, index);
  }

  int64_t steps_;
  std::map<Buffer, Use> uses_;
};

// Adds up operations: their pairs, and the tables that they need, each of which is made once.
class Tally {
 public:
  Tally(const Visibility& visibility, int64_t batch) : visibility_(visibility), batch_(batch) {}

  double table_bytes() const { return table_bytes_; }

  void add(const op::Attend& o, StepCost& cost) {
    const op::Pairing& p = o.pairing;
    cost.pairs += pairs(p);
    add_table(kIntervals, p, p.queries);
    if (!o.naively) return;
    table_bytes_ +=
        rows(p.queries) * static_cast<double>(p.keys.size() * p.q.shape.heads) * sizeof(float);
  }

  void add(const op::AttendBackward& o, StepCost& cost) {
    cost.backward_pairs += pairs(o.pairing);
    add_table(kIntervals, o.pairing, o.pairing.queries);
    add_table(kTransposed, o.pairing, o.pairing.keys);
  }

  void add(const op::MoveTokens& o, StepCost& /*cost*/) {
    if (moves_.emplace(o.route, o.shard).second)
      table_bytes_ += rows(o.shard) * sizeof(MoveTokens::Move);
  }

  void add(const auto& /*operation*/, StepCost& /*cost*/) {}

 private:
  enum Table { kIntervals, kTransposed };

  double rows(const Shard& shard) const { return static_cast<double>(batch_ * shard.size()); }

  double pairs(const op::Pairing& p) const {
    return static_cast<double>(count_pairs(visibility_, p.queries, p.keys)) *
           static_cast<double>(p.q.shape.heads);
  }

  void add_table(Table table, const op::Pairing& p, const Shard& side) {
    if (intervals_.emplace(table, p.queries, p.keys).second)
      table_bytes_ += rows(side) * sizeof(Interval);
  }

  const Visibility& visibility_;
  int64_t batch_;
  std::set<std::tuple<Table, Shard, Shard>> intervals_;
  std::set<std::pair<op::MoveTokens::Route, Shard>> moves_;
  double table_bytes_ = 0;
};

}  // namespace

std::map<Buffer, int64_t> buffers_of(const Plan& plan, int rank) {
  Lifetimes lifetimes(plan, rank);
  for (int64_t index = 0; index < plan.steps; ++index)
    lifetimes.note(plan.step(rank, index), index);
  return lifetimes.sizes();
}

RankCost cost_of(const Case& c, const Plan& plan, int rank) {
  RankCost whole;
  Lifetimes lifetimes(plan, rank);
  Tally tally(plan.visibility, c.batch);
  for (int64_t index = 0; index < plan.steps; ++index) {
    const Step step = plan.step(rank, index);
    StepCost& cost = whole.steps.emplace_back();
    lifetimes.note(step, index);
    for (const Transfer& transfer : step.transfers) {
      const auto bytes = static_cast<double>(transfer.span.bytes());
      if (transfer.kind != TransferKind::receive) cost.sent_bytes += bytes;
      if (transfer.kind != TransferKind::send) cost.received_bytes += bytes;
    }
    for (const Operation& operation : step.operations) {
      std::visit([&](const auto& o) { tally.add(o, cost); }, operation);
    }
  }
  lifetimes.add_to(whole);
  whole.memory_bytes += tally.table_bytes();
  return whole;
}

StepCost total_of(std::span<const StepCost> steps) {
  StepCost total;
  for (const StepCost& step : steps) {
    total.pairs += step.pairs;
    total.backward_pairs += step.backward_pairs;
    total.sent_bytes += step.sent_bytes;
    total.received_bytes += step.received_bytes;
    total.live_bytes = std::max(total.live_bytes, step.live_bytes);
  }
  return total;
}

int64_t pairs_of(const Plan& plan, int rank) {
  const Share share = plan.share(rank);
  return count_pairs(plan.visibility, share.queries, share.keys);
}

double work_of(const Plan& plan, int rank) {
  return static_cast<double>(pairs_of(plan, rank)) *
         static_cast<double>(plan.share(rank).heads.size());
}

double efficiency_ceiling(const Plan& plan) {
  double busiest = 0;
  for (int rank = 0; rank < plan.ranks; ++rank) busiest = std::max(busiest, work_of(plan, rank));
  const Shard all = Shard::whole(kMaxLength);
  const auto pairs = static_cast<double>(count_pairs(plan.visibility, all, all));
  return busiest == 0 ? 1 : pairs * static_cast<double>(plan.heads) / (plan.ranks * busiest);
}

double flops_of(const Case& c) {
  const auto pairs = static_cast<double>(
      count_pairs(visibility_of(c), Shard::whole(c.query_len), Shard::whole(c.seq_len)));
  const auto dims = static_cast<double>(c.head_dim + c.value_dim);
  const double attention = 2 * dims * pairs * c.heads * (c.backward ? 3.5 : 1);
  const double projections = 2 * dims * (c.heads + c.kv_heads) * c.layer.dim * c.batch * c.seq_len;
  return attention + projections * (c.backward ? 2 : 1);
}

double visible_kv_bytes(const Case& c) {
  return static_cast<double>(count_visible_keys(visibility_of(c))) *
         static_cast<double>(c.kv_heads * (c.head_dim + c.value_dim) * size_of(c.dtype));
}

}  // namespace ringbench
