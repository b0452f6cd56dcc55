#include "tool/cases/worker/rank_runner.hpp"

#include <utility>

#include "tool/plan/algorithms.hpp"

namespace ringbench {

RankRunner::RankRunner(Job job, Plan plan, Sample sample, const Rank& rank)
    : job_(std::move(job)),
      device_(rank.device),
      correct_plan_(std::move(plan)),
      sample_(std::move(sample)),
      rank_plan_(rank_plan_of(job_, correct_plan_, sample_, rank.index)),
      executor_(job_.c, rank_plan_.plan, rank),
      staging_(rank.device) {}

void RankRunner::fill(Pattern pattern) {
  load(inputs_of(job_, correct_plan_, sample_, pattern));
  for (const Port& port : executor_.ports().outputs)
    staging_.reserve(executor_.tensor(port.tensor));
  holds_timed_inputs_ = pattern == timed_pattern(job_) && checks_timed_inputs(job_.c, sample_);
}

void RankRunner::fill_for_timing() {
  if (!holds_timed_inputs_) load(timed_inputs_of(job_, correct_plan_));
  holds_timed_inputs_ = true;
  if (decodes(job_.c)) device_.evict({});  // a GPU allocates when it is first asked
}

Observation RankRunner::check(bool keep_whole) {
  set_up();
  const Elapsed elapsed = run();
  return {elapsed, observe(keep_whole)};
}

std::vector<Observed> RankRunner::observe(bool keep_whole) {
  std::vector<Observed> outputs;
  for (const Port& port : executor_.ports().outputs) {
    Observer observer(job_.c, port, sample_, inputs_, keep_whole);
    staging_.read(executor_.tensor(port.tensor),
                  [&](const RowId& row, std::span<float> values) { observer.see(row, values); });
    outputs.push_back(observer.finish());
  }
  return outputs;
}

std::vector<Elapsed> RankRunner::time(int64_t samples) {
  std::vector<Elapsed> times(samples);
  for (Elapsed& elapsed : times) {
    prepare_sample();
    elapsed = run();
  }
  return times;
}

Elapsed RankRunner::time_back_to_back(int64_t runs) {
  prepare_sample();
  return run(runs);
}

std::vector<Activity> RankRunner::trace(Part part) {
  prepare_sample();
  return executor_.trace(part);
}

void RankRunner::set_up() {
  if (!std::exchange(is_set_up_, true)) executor_.set_up();
}

void RankRunner::prepare_sample() {
  set_up();
  // A server reads each layer's keys once between many other things, never from a cache.
  if (decodes(job_.c)) device_.evict(executor_.arena().regions());
}

Elapsed RankRunner::run(int64_t runs) {
  executor_.barrier();
  device_.start_clock();
  for (int64_t i = 0; i < runs; ++i) executor_.run();
  return device_.stop_clock();
}

void RankRunner::load(Inputs inputs) {
  inputs_ = std::move(inputs);
  is_set_up_ = false;
  executor_.poison();
  for (const Port& port : executor_.ports().inputs) {
    const Inputs& from = inputs_.contains(port.tensor) ? inputs_ : rank_plan_.added_inputs;
    load(port, from.find(port.tensor)->second);
  }
}

// The layer's padding is ordinary tokens, since its norm and projections know of no mask.
int64_t RankRunner::real_tokens(const Port& port, int64_t b) const {
  const Case& c = job_.c;
  if (c.layer || !(is_per_query(port.tensor) || is_per_key(port.tensor))) return port.shard.end;
  return real_rows(c, port.tensor, b);
}

// Padding gets NaN, so that a kernel that lets it into a product is caught.
void RankRunner::load(const Port& port, const InputTensor& source) {
  const Tensor target = executor_.tensor(port.tensor);
  const Shard& shard = port.shard;
  // A device generates heads from the first.
  if (source.stored || port.view.shape.heads < source.shape.heads) {
    return staging_.write(target, [&](const RowId& local, std::span<float> values) {
      const RowId row = port.global_row(local);
      if (row.token < real_tokens(port, row.batch)) return source.read(row, values);
      std::ranges::fill(values, NAN);
    });
  }
  std::vector<int32_t> real_rows(target.shape.batch);
  for (size_t b = 0; b < real_rows.size(); ++b) {
    real_rows[b] = static_cast<int32_t>(shard.rows_before(real_tokens(port, b)));
  }
  Arena temporary(device_, {}, {});
  device_.run_alone(Generate{target, executor_.binder().tokens(shard), temporary.table(real_rows),
                             source.key, source.deviation});

  std::vector<std::pair<RowId, std::vector<float>>> own;
  for (const auto& [row, values] : source.patches) {
    if (!shard.contains(row.token) || row.token >= real_tokens(port, row.batch)) continue;
    own.emplace_back(RowId{row.batch, shard.rows_before(row.token), row.head}, values);
  }
  staging_.patch(target, own);
}

}  // namespace ringbench
