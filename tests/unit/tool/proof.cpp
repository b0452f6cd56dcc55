#include "tests/unit/tool/proof.hpp"

#include <deque>

#include "tests/unit/tool/labelled_rank.hpp"

namespace ringbench {
namespace {

using namespace proof;

void require_nothing_touched_in_flight(const Step& step) {
  const auto apart = [](const Span& a, const Span& b) {
    return a.buffer != b.buffer || a.offset + a.count <= b.offset || b.offset + b.count <= a.offset;
  };
  std::vector<Accesses> touched(step.transfers.empty() ? 0 : step.operations.size());
  for (size_t i = 0; i < touched.size(); ++i) touched[i] = accesses_of(step.operations[i]);
  for (const Transfer& transfer : step.transfers) {
    const auto clear_of = [&](const Span& span) { return apart(span, transfer.span); };
    const bool writes = transfer.kind != TransferKind::send;
    for (const Accesses& accesses : touched) {
      require(std::ranges::all_of(accesses.writes, clear_of), "a buffer is written in flight");
      require(!writes || std::ranges::all_of(accesses.reads, clear_of),
              "a buffer is read while it arrives");
    }
    for (const Transfer& other : step.transfers) {
      require(!writes || &other == &transfer || clear_of(other.span),
              "two transfers share a buffer");
    }
  }
}

// One collective, given each rank's cells.
void combine(TransferKind kind, const std::vector<std::span<Label>>& by_rank) {
  if (kind == TransferKind::all_max) return;  // labels stand for no LSE that it could change
  const size_t count = by_rank.front().size();
  require(kind == TransferKind::all_sum || count % by_rank.size() == 0,
          "a collective's parts are unequal");
  for (size_t i = 0; i < count; ++i) {
    const size_t owner = i * by_rank.size() / count;
    Label total = 0;
    for (const auto cells : by_rank) total += cells[i];
    const Label result = kind == TransferKind::all_gather ? by_rank[owner][i] : total;
    for (size_t rank = 0; rank < by_rank.size(); ++rank) {
      const bool undefined = kind == TransferKind::reduce_scatter && rank != owner;
      by_rank[rank][i] = undefined ? derive(result, rank) : result;
    }
  }
}

void run_collectives(const std::vector<Step>& steps, std::deque<LabelledRank>& ranks) {
  std::vector<std::vector<Transfer>> issued;
  for (const Step& step : steps) {
    std::erase_if(issued.emplace_back(step.transfers), [](const Transfer& t) {
      return t.kind == TransferKind::send || t.kind == TransferKind::receive;
    });
    require(issued.back().size() == issued.front().size(), "a rank misses a collective");
  }
  for (size_t i = 0; i < issued.front().size(); ++i) {
    const Transfer& first = issued.front()[i];
    require(first.kind == TransferKind::all_gather || first.span.dtype == DType::fp32,
            "a reduction is not in fp32");
    std::vector<std::span<Label>> by_rank;
    for (size_t rank = 0; rank < issued.size(); ++rank) {
      const Transfer& t = issued[rank][i];
      require(t.kind == first.kind && t.peer == -1 && t.span.count == first.span.count &&
                  t.span.dtype == first.span.dtype,
              "the ranks' collectives differ");
      by_rank.push_back(ranks[rank].cells(t.span));
    }
    combine(first.kind, by_rank);
  }
}

void transfer(const std::vector<Step>& steps, std::deque<LabelledRank>& ranks) {
  std::map<std::pair<int, int>, std::deque<Span>> sent;
  for (int rank = 0; rank < std::ssize(steps); ++rank) {
    for (const Transfer& t : steps[rank].transfers) {
      require(t.span.count > 0 && t.peer != rank, "an empty transfer, or one to the same rank");
      if (t.kind == TransferKind::send) sent[{rank, t.peer}].push_back(t.span);
    }
  }
  for (int rank = 0; rank < std::ssize(steps); ++rank) {
    for (const Transfer& t : steps[rank].transfers) {
      if (t.kind != TransferKind::receive) continue;
      std::deque<Span>& queue = sent[{t.peer, rank}];
      require(!queue.empty(), "a receive has no send");
      require(queue.front().count == t.span.count && queue.front().dtype == t.span.dtype,
              "a send and its receive differ");
      std::ranges::copy(ranks[t.peer].cells(queue.front()), ranks[rank].cells(t.span).begin());
      queue.pop_front();
    }
  }
  require(std::ranges::all_of(sent, [](const auto& pair) { return pair.second.empty(); }),
          "a send has no receive");
  run_collectives(steps, ranks);
}

void require_right_outputs(const Case& c, const Plan& plan, const Answers& answers,
                           std::deque<LabelledRank>& ranks) {
  std::map<TensorId, std::vector<int>> owners;
  for (LabelledRank& rank : ranks) {
    for (const Port& port : rank.ports().outputs) {
      if (is_cache(port.tensor)) continue;  // proved by the decode that reads it
      std::vector<int>& counts = owners[port.tensor];
      const Shape whole = shape_of(c, port.tensor);
      counts.resize(whole.batch * whole.rows * whole.heads);
      for_each_row(port.view.shape,
                   [&, output = rank.at(port.view)](int64_t b, int64_t row, int64_t head) {
                     const RowId id = port.global_row({b, row, head});
                     ++counts.at((b * whole.rows + id.token) * whole.heads + id.head);
                     require(output(b, row, head) == answers.of(port.tensor, b, id.token, id.head),
                             "a pair is missed, repeated or computed on the wrong data");
                   });
    }
  }
  for (const auto& [name, counts] : owners) {
    require(std::ranges::count(counts, plan.replicated ? c.ranks : 1) == std::ssize(counts),
            "a row has no owner, or two");
  }
}

}  // namespace

std::string disprove(const Case& c, const Plan& plan) {
  const Answers answers(c);
  std::deque<LabelledRank> ranks;
  for (int rank = 0; rank < c.ranks; ++rank) ranks.emplace_back(c, plan, answers, rank);
  try {
    for (int64_t index = 0; index < plan.steps; ++index) {
      std::vector<Step> steps;
      for (int rank = 0; rank < c.ranks; ++rank) {
        require_nothing_touched_in_flight(steps.emplace_back(plan.step(rank, index)));
        for (const Operation& operation : steps.back().operations) {
          std::visit([&](const auto& o) { ranks[rank].run(o); }, operation);
        }
      }
      transfer(steps, ranks);
    }
    require_right_outputs(c, plan, answers, ranks);
    for (int rank = 0; rank < c.ranks; ++rank) {
      require(static_cast<double>(ranks[rank].forward_pairs()) == work_of(plan, rank),
              "a rank's share is not what its steps compute");
    }
  } catch (const Flaw& flaw) {
    return flaw.what;
  }
  return "";
}

}  // namespace ringbench
