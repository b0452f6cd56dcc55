#include "tool/check/diagnosis/running_sums.hpp"

#include <bit>
#include <cmath>

#include "reference/vectors.hpp"

namespace ringbench {
namespace {

reference::Term::Of term_kind(TensorId tensor) {
  if (tensor == TensorId::dq) return reference::Term::Of::dq;
  if (tensor == TensorId::dk) return reference::Term::Of::dk;
  if (tensor == TensorId::dv) return reference::Term::Of::dv;
  return reference::Term::Of::out;
}

void trace_row(const FailedTensor& failed, const RowId& id, const reference::Mask& mask,
               const reference::Trace& trace) {
  reference::Attention attention = failed.result.oracle.attention();
  attention.mask = mask;
  const std::array row = {to_reference(id)};
  if (is_per_key(failed.tensor)) {
    const QueriesByReach queries(mask, failed.result.oracle.softmaxes_of(group_of_key(id)));
    reference::key_gradients(attention, row, queries.near(row), trace);
    return;
  }
  std::vector<reference::Query> query = reference::attend(attention, row, trace);
  if (failed.tensor == TensorId::dq) reference::add_query_gradients(attention, query, trace);
}

}  // namespace

// Keeps the best interval so far. Its ends count steps.
class RunningSums::Search {
 public:
  Search(const RunningSums& sums, const Counts& counts) : sums_(sums), counts_(counts) {}

  void consider(int64_t first, int64_t last) {
    last = std::min(last, sums_.steps_);
    if (first >= last) return;
    const double misfit = sums_.misfit(first, last, counts_);
    // Of intervals that differ only by tokens that add nothing, the shortest is taken.
    if (misfit < least_ || (misfit == least_ && last - first < best_.last - best_.first)) {
      least_ = misfit;
      best_ = {first, last};
    }
  }

  void move_first(int64_t last) {
    for (int64_t first = 0; first < last; ++first) consider(first, last);
  }
  void move_last(int64_t first) {
    for (int64_t last = first + 1; last <= sums_.steps_; ++last) consider(first, last);
  }

  // Tries all intervals on a coarse grid, and then moves the best one's ends by turns.
  TokenInterval finish() {
    constexpr int64_t kGrid = 256;
    const int64_t stride = ceil_div(sums_.steps_, kGrid);
    for (int64_t first = 0; first < sums_.steps_; first += stride) {
      for (int64_t last = first + stride; last < sums_.steps_ + stride; last += stride)
        consider(first, last);
    }
    for (int round = 0; round < 2; ++round) {
      move_first(best_.last);
      move_last(best_.first);
    }
    return {best_.first * sums_.step_, std::min(best_.last * sums_.step_, sums_.length_)};
  }

 private:
  const RunningSums& sums_;
  Counts counts_;
  TokenInterval best_;
  double least_ = INFINITY;
};

RunningSums::RunningSums(const FailedTensor& failed, size_t index, const reference::Mask& mask,
                         const std::function<int64_t(int64_t)>& place_of)
    : actual_(failed.actual(index)),
      is_normalised_(failed.tensor == TensorId::out),
      length_(is_per_key(failed.tensor) ? failed.c().query_len : failed.c().seq_len) {
  add_terms(failed, failed.sampled_rows()[index], mask, place_of);
}

RunningSums::RunningSums(const FailedTensor& failed, const RowId& query, std::vector<float> columns,
                         const reference::Mask& mask, const TokenInterval& keys)
    : actual_(std::move(columns)), is_normalised_(true), length_(keys.last - keys.first) {
  add_terms(failed, query, mask, [&](int64_t key) { return key - keys.first; });
}

void RunningSums::add_terms(const FailedTensor& failed, const RowId& row,
                            const reference::Mask& mask,
                            const std::function<int64_t(int64_t)>& place_of) {
  constexpr int64_t kMostElements = 16 << 20;
  const size_t dim = actual_.size();
  step_ = static_cast<int64_t>(std::bit_ceil<uint64_t>(ceil_div(length_ * dim, kMostElements)));
  steps_ = ceil_div(length_, step_);
  sums_.resize((steps_ + 1) * dim);
  weights_.resize(steps_ + 1);
  const auto sum_at = [&](int64_t step) { return std::span(sums_).subspan(step * dim, dim); };
  trace_row(failed, row, mask, [&](const reference::Term& term) {
    if (term.of != term_kind(failed.tensor)) return;
    const int64_t after = place_of(term.token) / step_ + 1;
    reference::add(sum_at(after), term.weight, term.vector.first(dim));
    weights_[after] += term.weight;
  });
  for (int64_t step = 1; step <= steps_; ++step) {
    reference::add(sum_at(step), 1, sum_at(step - 1));
    weights_[step] += weights_[step - 1];
  }
  if (failed.c().sinks) sink_weight_ = 1 - weights_.back();
}

double RunningSums::misfit(int64_t first, int64_t last, const Counts& counts) const {
  const size_t dim = actual_.size();
  double part = counts.inside - counts.outside;
  double whole = counts.outside;
  if (is_normalised_) {
    const double weight =
        part * (weights_[last] - weights_[first]) + whole * weights_.back() + sink_weight_;
    part /= weight;
    whole /= weight;
  }
  const double* before = &sums_[first * dim];
  const double* after = &sums_[last * dim];
  const double* total = &sums_[steps_ * dim];
  const float* actual = actual_.data();
  double squares = 0;
#pragma omp simd reduction(+ : squares)
  for (size_t d = 0; d < dim; ++d)
    squares += reference::square(part * (after[d] - before[d]) + whole * total[d] - actual[d]);
  return squares;
}

// A kernel's tiles are aligned, and their sizes are powers of two.
TokenInterval RunningSums::miscounted(int times) const {
  Search search(*this, {.inside = static_cast<double>(times), .outside = 1});
  for (int64_t size = 1; size < steps_; size *= 2) {
    for (int64_t first = 0; first < steps_; first += size) search.consider(first, first + size);
  }
  return search.finish();
}

TokenInterval RunningSums::seen(const TokenInterval& likely, int64_t position) const {
  Search search(*this, {.inside = 1, .outside = 0});
  search.move_last(likely.first / step_);
  search.move_first(std::min(ceil_div(likely.last, step_), steps_));
  // Half of a narrow interval fits no better than none of it, so both ends must be near at once.
  const int64_t own = position / step_;
  const auto further = [](int64_t distance) { return distance + 1 + distance / 8; };
  for (int64_t before = 0; before <= own; before = further(before)) {
    for (int64_t after = 1; own + after <= steps_; after = further(after))
      search.consider(own - before, own + after);
  }
  return search.finish();
}

double RunningSums::misfit_if_seen(const TokenInterval& places) const {
  const int64_t first = places.first / step_;
  const int64_t last = ceil_div(places.last, step_);
  if (first >= last) return INFINITY;
  const double squares = misfit(first, last, {.inside = 1, .outside = 0});
  if (std::isnan(squares)) return INFINITY;
  return squares;
}

}  // namespace ringbench
