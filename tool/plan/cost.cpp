#include "tool/plan/cost.hpp"

namespace ringbench {
namespace {

template <class Visit>
void for_each_attend(const Plan& plan, int rank, Visit visit) {
  for (int64_t index = 0; index < plan.steps; ++index) {
    for (const Operation& operation : plan.step(rank, index).operations) {
      if (const auto* attend = std::get_if<op::Attend>(&operation)) visit(*attend);
    }
  }
}

}  // namespace

std::map<Buffer, int64_t> buffers_of(const Plan& plan, int rank) {
  std::map<Buffer, int64_t> buffers;
  const auto note = [&](const Span& span) {
    int64_t& bytes = buffers[span.buffer];
    bytes = std::max(bytes, (span.offset + span.count) * size_of(span.dtype));
  };
  const Ports ports = plan.ports(rank);
  for (const Port& port : ports.inputs) note(port.view.span());
  for (const Port& port : ports.outputs) note(port.view.span());
  for (int64_t index = 0; index < plan.steps; ++index) {
    const Step step = plan.step(rank, index);
    for (const Transfer& transfer : step.transfers) note(transfer.span);
    for (const Operation& operation : step.operations) {
      const Accesses accesses = accesses_of(operation);
      std::ranges::for_each(accesses.reads, note);
      std::ranges::for_each(accesses.writes, note);
    }
  }
  return buffers;
}

double memory_of(const Case& c, const Plan& plan, int rank) {
  double bytes = 0;
  for (const auto& [buffer, size] : buffers_of(plan, rank)) bytes += static_cast<double>(size);
  for_each_attend(plan, rank, [&](const op::Attend& attend) {
    const auto queries = static_cast<double>(c.batch * attend.pairing.queries.size());
    const auto keys = static_cast<double>(attend.pairing.keys.size());
    // The backward pass adds a table for each half of the keys, and the transposed ones.
    bytes += sizeof(Interval) * (c.backward ? 3 * queries + c.batch * keys : queries);
    if (attend.naively) bytes += sizeof(float) * queries * keys * c.heads;
  });
  return bytes;
}

int64_t pairs_of(const Plan& plan, int rank) {
  int64_t pairs = 0;
  for_each_attend(plan, rank, [&](const op::Attend& attend) {
    pairs += count_pairs(plan.visibility, attend.pairing.queries, attend.pairing.keys);
  });
  return pairs;
}

double efficiency_ceiling(const Plan& plan) {
  double total = 0;
  double busiest = 0;
  for (int rank = 0; rank < plan.ranks; ++rank) {
    const auto pairs = static_cast<double>(pairs_of(plan, rank));
    total += pairs;
    busiest = std::max(busiest, pairs);
  }
  return busiest == 0 ? 1 : total / (plan.ranks * busiest);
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
