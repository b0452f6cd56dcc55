#include "tool/plan/cost.hpp"

#include <set>

#include "kernels/rowwise.hpp"
#include "tool/plan/abridged.hpp"
#include "tool/plan/pages.hpp"

namespace ringbench {
namespace {

int64_t bytes_to_end_of(const Span& span) {
  return (span.offset + span.count) * size_of(span.dtype);
}

template <class Visit>
void for_each_span(const Ports& ports, Visit visit) {
  for (const std::vector<Port>* list : {&ports.inputs, &ports.outputs}) {
    for (const Port& port : *list) visit(port.view.span());
  }
}

template <class Visit>
void for_each_span(const Step& step, Visit visit) {
  for (const Transfer& transfer : step.transfers) visit(transfer.span);
  for (const Operation& operation : step.operations) {
    const Accesses accesses = accesses_of(operation);
    for (const Span& span : accesses.reads) visit(span);
    for (const Span& span : accesses.writes) visit(span);
  }
}

void grow(std::map<Buffer, int64_t>& sizes, const Span& span) {
  if (span.buffer.slot == kStandInSlot) return;
  int64_t& size = sizes[span.buffer];
  size = std::max(size, bytes_to_end_of(span));
}

// The size of each buffer, and the steps in which it is in use.
class Lifetimes {
 public:
  Lifetimes(const Plan& plan, int rank) {
    for_each_span(plan.ports(rank), [&](const Span& span) {
      note(span, 0);
      note(span, plan.steps - 1);
    });
  }

  void note(const Step& step, int64_t index) {
    for_each_span(step, [&](const Span& span) { note(span, index); });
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
    use.bytes = std::max(use.bytes, bytes_to_end_of(span));
    use.last = std::max(use.last, index);
  }

  std::map<Buffer, Use> uses_;
};

// What operations need beside their buffers. The executor makes each table once.
class Tables {
 public:
  explicit Tables(int64_t batch) : batch_(batch) {}

  double bytes() const { return bytes_; }

  void note(const Step& step) {
    for (const Operation& operation : step.operations) {
      std::visit([this](const auto& o) { add(o); }, operation);
    }
  }

  void note_moves(const Step& step) {
    for (const Operation& operation : step.operations) {
      if (const auto* move = std::get_if<op::MoveTokens>(&operation)) add(*move);
    }
  }

 private:
  enum Side { kByQuery, kByKey };

  void add(const op::Attend& o) {
    const op::Pairing& p = o.pairing;
    add_intervals(kByQuery, p);
    if (!o.naively) return;
    bytes_ +=
        rows(p.queries) * static_cast<double>(p.keys.size() * p.q.shape.heads) * sizeof(float);
  }

  void add(const op::AttendBackward& o) {
    add_intervals(kByQuery, o.pairing);
    add_intervals(kByKey, o.pairing);
  }

  void add(const op::MoveTokens& o) {
    if (moves_.emplace(o.route, o.shard).second) bytes_ += rows(o.shard) * sizeof(MoveTokens::Move);
  }

  void add(const auto& /*operation*/) {}

  void add_intervals(Side side, const op::Pairing& p) {
    if (!intervals_.emplace(side, p.queries, p.keys).second) return;
    bytes_ += rows(side == kByQuery ? p.queries : p.keys) * sizeof(Interval);
  }

  double rows(const Shard& shard) const { return static_cast<double>(batch_ * shard.size()); }

  int64_t batch_;
  std::set<std::tuple<Side, Shard, Shard>> intervals_;
  std::set<std::pair<op::MoveTokens::Route, Shard>> moves_;
  double bytes_ = 0;
};

StepCost pairs_and_traffic(const Plan& plan, const Step& step) {
  const auto pairs = [&](const op::Pairing& p) {
    return static_cast<double>(count_pairs(plan.visibility, p.queries, p.keys)) *
           static_cast<double>(p.q.shape.heads);
  };
  StepCost cost;
  for (const Operation& operation : step.operations) {
    if (const auto* o = std::get_if<op::Attend>(&operation)) cost.pairs += pairs(o->pairing);
    if (const auto* o = std::get_if<op::AttendBackward>(&operation)) {
      cost.backward_pairs += pairs(o->pairing);
    }
  }
  for (const Transfer& transfer : step.transfers) {
    const double bytes = payload_bytes(transfer, plan.ranks);
    if (transfer.kind != TransferKind::receive) cost.sent_bytes += bytes;
    if (transfer.kind != TransferKind::send) cost.received_bytes += bytes;
  }
  if (cost.pairs + cost.backward_pairs == 0) {
    cost.exposed_bytes = std::max(cost.sent_bytes, cost.received_bytes);
  }
  return cost;
}

}  // namespace

std::map<Buffer, int64_t> port_buffers(const Plan& plan, int rank) {
  std::map<Buffer, int64_t> sizes;
  for_each_span(plan.ports(rank), [&](const Span& span) { grow(sizes, span); });
  return sizes;
}

void note_buffers(const Step& step, std::map<Buffer, int64_t>& sizes) {
  for_each_span(step, [&](const Span& span) { grow(sizes, span); });
}

std::map<Buffer, int64_t> buffers_of(const Plan& plan, int rank) {
  std::map<Buffer, int64_t> sizes = port_buffers(plan, rank);
  for (int64_t index = 0; index < plan.steps; ++index) note_buffers(plan.step(rank, index), sizes);
  return sizes;
}

double payload_bytes(const Transfer& transfer, int ranks) {
  const auto bytes = static_cast<double>(transfer.span.bytes());
  const bool in_parts =
      transfer.kind == TransferKind::all_gather || transfer.kind == TransferKind::reduce_scatter;
  return in_parts ? bytes / ranks * (ranks - 1) : bytes;
}

RankCost cost_of(const Case& c, const Plan& plan, int rank) {
  RankCost cost;
  Lifetimes lifetimes(plan, rank);
  Tables tables(c.batch);
  for (int64_t index = 0; index < plan.steps; ++index) {
    const Step step = plan.step(rank, index);
    lifetimes.note(step, index);
    tables.note(step);
    cost.steps.push_back(pairs_and_traffic(plan, step));
  }
  lifetimes.add_to(cost);
  cost.memory_bytes += tables.bytes();
  return cost;
}

double MemorySizer::bytes_of(int rank) {
  std::vector<int64_t> likeness = likeness_of(rank);
  std::vector<Sizing> sizings;
  int64_t intervals = 0;
  for (const SizedSteps& sized : plan_.sized_steps) {
    const Sizing& sizing = sizings.emplace_back(sized.sizing(rank));
    likeness.insert(likeness.end(), sizing.likeness.begin(), sizing.likeness.end());
    intervals += sizing.intervals;
  }
  const auto [entry, is_new] = walked_.try_emplace(std::move(likeness));
  if (is_new) entry->second = walked_bytes(rank, sizings);
  return entry->second + static_cast<double>(c_.batch * intervals) * sizeof(Interval);
}

std::vector<int64_t> MemorySizer::likeness_of(int rank) const {
  const Shard keys = plan_.keys(rank);
  const Heads heads = plan_.share(rank).heads;
  const int64_t pages = c_.page_size > 0 ? cache_views(c_, keys).k.shape.batch : 0;
  return {plan_.queries(rank).size(),   keys.size(),  pages,
          plan_.own_heads(rank).size(), heads.size(), heads.read(c_.group()).size()};
}

// This leaves out the intervals that the sizings have counted.
double MemorySizer::walked_bytes(int rank, std::span<const Sizing> sizings) const {
  std::map<Buffer, int64_t> sizes = port_buffers(plan_, rank);
  Tables tables(c_.batch);
  const auto noted_step = [&](int64_t index) {
    Step step = plan_.step(rank, index);
    note_buffers(step, sizes);
    return step;
  };
  int64_t next = 0;
  for (size_t i = 0; i < sizings.size(); ++i) {
    const SizedSteps& sized = plan_.sized_steps[i];
    for (; next < sized.first; ++next) tables.note(noted_step(next));
    for (const int64_t index : sizings[i].steps) tables.note_moves(noted_step(sized.first + index));
    next += sized.count;
  }
  for (; next < plan_.steps; ++next) tables.note(noted_step(next));

  double bytes = 0;
  for (const auto& [buffer, size] : sizes) bytes += static_cast<double>(size);
  return bytes + tables.bytes();
}

StepCost total_of(std::span<const StepCost> steps) {
  StepCost total;
  for (const StepCost& step : steps) {
    total.pairs += step.pairs;
    total.backward_pairs += step.backward_pairs;
    total.sent_bytes += step.sent_bytes;
    total.received_bytes += step.received_bytes;
    total.exposed_bytes += step.exposed_bytes;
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

int64_t all_pairs(const Visibility& visibility) {
  const Shard all = Shard::whole(INT64_MAX);
  return count_pairs(visibility, all, all);
}

double efficiency_ceiling(const Plan& plan) {
  return efficiency_ceiling(plan, all_pairs(plan.visibility));
}

double efficiency_ceiling(const Plan& plan, int64_t pairs) {
  if (plan.ranks == 1) return 1;
  double busiest = 0;
  for (int rank = 0; rank < plan.ranks; ++rank) busiest = std::max(busiest, work_of(plan, rank));
  if (busiest == 0) return 1;
  return static_cast<double>(pairs) * static_cast<double>(plan.heads) / (plan.ranks * busiest);
}

double flops_of(const Case& c) { return flops_of(c, all_pairs(visibility_of(c))); }

double flops_of(const Case& c, int64_t pairs) {
  const auto dims = static_cast<double>(c.head_dim + c.value_dim);
  const double attention = 2 * dims * static_cast<double>(pairs) * c.heads * (c.backward ? 3.5 : 1);
  const double projections = 2 * dims * (c.heads + c.kv_heads) * c.layer.dim * c.batch * c.seq_len;
  return attention + projections * (c.backward ? 2 : 1);
}

double visible_kv_bytes(const Case& c) { return visible_kv_bytes(c, visibility_of(c)); }

double visible_kv_bytes(const Case& c, const Visibility& visibility) {
  return static_cast<double>(count_visible_keys(visibility)) *
         static_cast<double>(c.kv_heads * c.kv_row_bytes());
}

}  // namespace ringbench
