#include "tool/cases/rehearsal/rehearsal_plan.hpp"

#include <algorithm>
#include <numeric>

#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

constexpr int64_t kRowLength = 128;

// The random numbers repeat after this many rows (16 MiB). It is a prime, so that the period does
// not line up with a tensor's tokens.
constexpr int64_t kMostRandomRows = 32749;

View random_numbers(const Case& c) {
  const int64_t elements = c.batch * c.seq_len * c.kv_heads * c.kv_width();
  const int64_t rows = std::min(ceil_div(elements, kRowLength), kMostRandomRows);
  return dense_view({"arrivals"}, DType::fp32, {1, rows, 1, kRowLength});
}

// What a transfer would write that the rank does not have. A reduction leaves the rank's own values
// in place, and those are of the right kind already.
std::vector<Span> arriving_spans(const Transfer& transfer, int rank, int ranks) {
  if (transfer.kind == TransferKind::receive) return {transfer.span};
  if (transfer.kind != TransferKind::all_gather) return {};
  const int64_t part = transfer.span.count / ranks;
  Span before = transfer.span;
  before.count = rank * part;
  Span after = transfer.span;
  after.offset += (rank + 1) * part;
  after.count -= (rank + 1) * part;
  return {before, after};
}

// An element's value depends only on its buffer's name and its offset. The backward pass therefore
// sees the keys that the forward pass saw, and its probabilities stay below 1.
void write_random(Step& step, const Span& span, const View& random) {
  uint64_t first_row = 0;
  for (const char letter : span.buffer.name) first_row = 31 * first_row + letter;
  const auto shift = static_cast<int64_t>(first_row % random.shape.rows) * kRowLength;
  const int64_t period = random.shape.elements();
  const int64_t end = span.offset + span.count;
  for (int64_t offset = span.offset; offset < end;) {
    const int64_t from = (offset + shift) % period;
    const int64_t count = std::min(end - offset, period - from);
    const Shape shape{1, std::max<int64_t>(count / kRowLength, 1), 1, std::min(count, kRowLength)};
    View target = dense_view(span.buffer, span.dtype, shape);
    target.offset = offset;
    View source = dense_view(random.buffer, random.dtype, shape);
    source.offset = from;
    step.operations.emplace_back(op::Copy{.target = target, .source = source});
    offset += shape.elements();
  }
}

}  // namespace

Plan with_random_arrivals(const Case& c, Plan plan) {
  const View random = random_numbers(c);
  plan.ports = [random, own_ports = std::move(plan.ports)](int rank) {
    Ports ports = own_ports(rank);
    ports.inputs.push_back({TensorId::arrivals, random, Shard::whole(random.shape.rows)});
    return ports;
  };
  plan.step = [random, ranks = plan.ranks, own_step = std::move(plan.step)](int rank,
                                                                            int64_t index) {
    Step own = own_step(rank, index / 2);
    if (original_step(index)) return own;
    Step arrivals;
    for (const Transfer& transfer : own.transfers) {
      for (const Span& span : arriving_spans(transfer, rank, ranks))
        write_random(arrivals, span, random);
    }
    return arrivals;
  };
  plan.steps *= 2;
  plan.setup_steps *= 2;
  plan.sized_steps.clear();
  return plan;
}

double random_arrivals_bytes(const Case& c) {
  return static_cast<double>(random_numbers(c).span().bytes());
}

std::optional<int64_t> original_step(int64_t index) {
  if (index % 2 == 0) return {};
  return index / 2;
}

Case one_rank_share(const Case& c) {
  Case share = c;
  share.ranks = 1;
  share.ulysses_size = std::min<int64_t>(c.ulysses_size, 1);
  share.seq_len = ceil_div(c.seq_len, c.ranks);
  for (int64_t& length : share.lengths) length = ceil_div(length, c.ranks);
  // In decode, every rank has all of the few queries.
  if (!decodes(c) || c.query_len == c.seq_len) {
    share.query_len = ceil_div(c.query_len, c.ranks);
    for (int64_t& length : share.query_lengths) length = ceil_div(length, c.ranks);
  }
  share.documents.clear();
  int64_t left = share.seq_len;
  for (const int64_t document : c.documents) {
    if (left == 0) break;
    left -= share.documents.emplace_back(std::min(document, left));
  }
  if (c.query_documents.empty()) return share;
  // A document that is cut short keeps its share of its queries.
  share.query_documents.resize(share.documents.size());
  int64_t& last = share.query_documents.back();
  last = ceil_div(last * share.documents.back(), c.documents[share.documents.size() - 1]);
  share.query_len = std::reduce(share.query_documents.begin(), share.query_documents.end());
  return share;
}

}  // namespace ringbench
