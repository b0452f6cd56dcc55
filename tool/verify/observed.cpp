#include "tool/verify/observed.hpp"

#include <cmath>

#include "tool/plan/pages.hpp"

namespace ringbench {

std::vector<std::optional<RowId>> cache_tenants(const Case& c, const Shard& keys) {
  const PageTable table = page_table_of(c, keys);
  const std::vector<Sequence> sequences = sequences_of(c);
  std::vector<std::optional<RowId>> tenants(table.pages * c.page_size);
  for (size_t s = 0; s < sequences.size(); ++s) {
    int64_t held = 0;
    for (int64_t token = sequences[s].begin; token < sequences[s].end; ++token) {
      if (!keys.contains(token)) continue;
      const int64_t page = table.entries[s * table.per_sequence + held / c.page_size];
      tenants[page * c.page_size + held++ % c.page_size] = {sequences[s].batch, token, 0};
    }
  }
  return tenants;
}

Observer::Observer(const Case& c, const Port& port, const Sample& sample, const Inputs& inputs,
                   bool keep_whole)
    : port_(port),
      wanted_(sample.rows_of(port.tensor)),
      next_(wanted_.begin()),
      keep_whole_(keep_whole),
      observed_{port.tensor} {
  const std::optional<TensorId> cached = traits_of(port.tensor).cache_of;
  if (!cached) return;
  cached_ = &inputs.at(*cached);
  tenants_ = cache_tenants(c, port.shard);
}

void Observer::see(const RowId& local, std::span<const float> values) {
  ++observed_.rows;
  if (keep_whole_) observed_.whole.insert(observed_.whole.end(), values.begin(), values.end());
  if (cached_ != nullptr) return see_cache(local, values);
  see_result({local.batch, port_.shard.token(local.token), local.head}, values);
}

void Observer::see_result(const RowId& row, std::span<const float> values) {
  const auto bad = std::ranges::find_if(values, [&](float value) {
    const bool row_without_keys = value == kEmptyLse && port_.tensor == TensorId::lse;
    return !std::isfinite(value) && !row_without_keys;
  });
  if (bad != values.end()) note_bad({row, bad - values.begin(), -1, *bad, NAN});

  while (next_ != wanted_.end() && *next_ < row) ++next_;
  if (next_ == wanted_.end() || *next_ != row) return;
  observed_.indices.push_back(next_ - wanted_.begin());
  observed_.values.insert(observed_.values.end(), values.begin(), values.end());
}

// A slot holds its token's bits, and one without a token still holds the NaN that it began with.
void Observer::see_cache(const RowId& slot, std::span<const float> values) {
  const std::optional<RowId>& tenant = tenants_[slot.batch * port_.view.shape.rows + slot.token];
  const RowId row = tenant ? RowId{tenant->batch, tenant->token, slot.head} : slot;
  std::vector<float> wanted(values.size(), NAN);
  if (tenant) cached_->read(row, wanted);
  for (size_t d = 0; d < values.size(); ++d) {
    if (tenant ? bits_as<uint32_t>(values[d]) == bits_as<uint32_t>(wanted[d])
               : std::isnan(values[d])) {
      continue;
    }
    return note_bad({row, static_cast<int64_t>(d), -1, values[d], wanted[d]});
  }
}

void Observer::note_bad(const Worst& element) {
  if (observed_.bad_rows++ == 0) observed_.first_bad = element;
}

}  // namespace ringbench
