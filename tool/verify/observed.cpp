#include "tool/verify/observed.hpp"

#include <cmath>

#include "tool/plan/pages.hpp"

namespace ringbench {

std::vector<std::optional<RowId>> cache_slot_tokens(const Case& c, const Shard& keys) {
  const PageTable table = page_table_of(c, keys);
  const std::vector<Sequence> sequences = sequences_of(c);
  std::vector<std::optional<RowId>> tokens(table.pages * c.page_size);
  for (size_t s = 0; s < sequences.size(); ++s) {
    int64_t held = 0;
    for (int64_t token = sequences[s].begin; token < sequences[s].end; ++token) {
      if (!keys.contains(token)) continue;
      const int64_t page = table.entries[s * table.per_sequence + held / c.page_size];
      const int64_t slot = page * c.page_size + held % c.page_size;
      tokens[slot] = RowId{.batch = sequences[s].batch, .token = token};
      ++held;
    }
  }
  return tokens;
}

Observer::Observer(const Case& c, const Port& port, const Sample& sample, const Inputs& inputs,
                   bool keep_whole)
    : port_(port),
      sampled_(sample.rows_of(port.tensor)),
      next_sampled_(sampled_.begin()),
      keep_whole_(keep_whole),
      observed_{.tensor = port.tensor} {
  if (const std::optional<TensorId> cached = traits_of(port.tensor).cache_of) {
    cached_ = &inputs.at(*cached);
    slot_tokens_ = cache_slot_tokens(c, port.shard);
  } else if (needs_invariants(c, sample)) {
    totals_.emplace(port.tensor, inputs);
  }
}

Observed Observer::finish() {
  if (totals_) observed_.totals = totals_->finish();
  return std::move(observed_);
}

void Observer::see(const RowId& local, std::span<const float> values) {
  ++observed_.rows;
  if (keep_whole_) observed_.whole.insert(observed_.whole.end(), values.begin(), values.end());
  if (cached_ != nullptr) {
    see_cache(local, values);
  } else {
    see_output(port_.global_row(local), values);
  }
}

void Observer::see_output(const RowId& row, std::span<const float> values) {
  const auto bad = std::ranges::find_if(values, [&](float value) {
    const bool row_without_keys = value == kEmptyLse && port_.tensor == TensorId::lse;
    return !std::isfinite(value) && !row_without_keys;
  });
  if (bad != values.end()) {
    note_bad({.row = row, .index = bad - values.begin(), .actual = *bad, .expected = NAN});
  } else if (totals_ && values[0] != kEmptyLse) {
    totals_->add(row, values);
  }

  while (next_sampled_ != sampled_.end() && *next_sampled_ < row) ++next_sampled_;
  if (next_sampled_ == sampled_.end() || *next_sampled_ != row) return;
  observed_.indices.push_back(next_sampled_ - sampled_.begin());
  observed_.values.insert(observed_.values.end(), values.begin(), values.end());
}

// A slot must hold its token's bits. A free slot must still hold the NaN that it began with.
void Observer::see_cache(const RowId& slot, std::span<const float> values) {
  const std::optional<RowId>& token = slot_tokens_[slot.batch * port_.view.shape.rows + slot.token];
  RowId row = slot;
  std::vector<float> wanted(values.size(), NAN);
  if (token) {
    row = {.batch = token->batch, .token = token->token, .head = slot.head};
    cached_->read(row, wanted);
  }
  for (int64_t d = 0; d < std::ssize(values); ++d) {
    if (token && bits_as<uint32_t>(values[d]) == bits_as<uint32_t>(wanted[d])) continue;
    if (!token && std::isnan(values[d])) continue;
    note_bad({.row = row, .index = d, .actual = values[d], .expected = wanted[d]});
    return;
  }
}

void Observer::note_bad(const Worst& element) {
  if (observed_.bad_rows == 0) observed_.first_bad = element;
  ++observed_.bad_rows;
}

}  // namespace ringbench
