#include "reference/mask.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <memory>

namespace ringbench::reference {
namespace {

// The tokens of a batch row that come before its padding.
Document unpadded(const MaskRules& rules, int64_t batch) {
  Document whole{.query_end = rules.queries, .key_end = rules.keys};
  if (!rules.lengths.empty()) whole.key_end = rules.lengths[batch];
  if (rules.queries == rules.keys) whole.query_end = whole.key_end;
  if (!rules.query_lengths.empty()) whole.query_end = rules.query_lengths[batch];
  return whole;
}

// The document that holds the query. It is empty if there is none.
Document document_of(const MaskRules& rules, int64_t batch, int64_t query) {
  const Document whole = unpadded(rules, batch);
  if (query >= whole.query_end) return {};
  if (rules.documents.empty()) return whole;
  const std::vector<Document>& documents = for_batch_row(rules.documents, batch);
  const auto found = std::ranges::upper_bound(documents, query, {}, &Document::query_end);
  if (found == documents.end() || query < found->query_begin) return {};
  return *found;
}

int64_t position_in(const MaskRules& rules, const Document& document, int64_t query) {
  if (rules.top_left) return document.key_begin + (query - document.query_begin);
  return document.key_end - (document.query_end - query);
}

// The first position of the run that holds `position`, where one run begins at `origin`.
int64_t run_start(int64_t position, int64_t origin, int64_t length) {
  return position - (((position - origin) % length) + length) % length;
}

// Whether `real_keys` marks the query as padding. Without a causal mask, queries of another length
// than the keys are another sequence's.
bool is_masked_out(const MaskRules& rules, int64_t batch, int64_t position) {
  if (rules.real_keys.empty() || position < 0 || position >= rules.keys) return false;
  if (!rules.causal && rules.queries != rules.keys) return false;
  return !for_batch_row(rules.real_keys, batch)[position];
}

void keep(Reach& reach, int64_t from, int64_t to) {
  reach.first = std::max(reach.first, from);
  reach.last = std::min(reach.last, to);
}

// The runs of neighbouring keys that are real.
std::vector<Reach> runs_of(const std::vector<bool>& real) {
  std::vector<Reach> runs;
  for (int64_t key = 0; key < std::ssize(real); ++key) {
    if (!real[key]) continue;
    if (runs.empty() || runs.back().last < key) runs.push_back({.first = key});
    runs.back().last = key + 1;
  }
  return runs;
}

// Makes the reach begin at a real key, and end no later than the last one.
void drop_padded_ends(Reach& reach, const std::vector<Reach>& real_runs) {
  const auto run = std::ranges::upper_bound(real_runs, reach.first, {}, &Reach::last);
  if (run == real_runs.end()) return keep(reach, 0, 0);
  keep(reach, run->first, real_runs.back().last);
}

class RuleMask {
 public:
  explicit RuleMask(MaskRules rules) : rules_(std::move(rules)) {
    for (const std::vector<bool>& real : rules_.real_keys) real_runs_.push_back(runs_of(real));
    if (rules_.key_segments.empty()) return;
    segment_spans_.resize(std::max(rules_.key_segments.size(), rules_.real_keys.size()));
    for (int64_t batch = 0; batch < std::ssize(segment_spans_); ++batch) {
      const std::vector<int64_t>& ids = for_batch_row(rules_.key_segments, batch);
      for (int64_t key = 0; key < std::ssize(ids); ++key) {
        if (!rules_.real_keys.empty() && !for_batch_row(rules_.real_keys, batch)[key]) continue;
        Reach& span =
            segment_spans_[batch].try_emplace(ids[key], Reach{.first = key}).first->second;
        span.last = key + 1;
      }
    }
  }

  // Each rule takes keys away from one end or the other.
  Reach reach(int64_t batch, int64_t query) const {
    const Document document = document_of(rules_, batch, query);
    const int64_t at = position_in(rules_, document, query);
    Reach reach{.first = document.key_begin, .last = document.key_end, .position = at};
    if (reach.empty()) return reach;
    keep(reach, 0, unpadded(rules_, batch).key_end);
    if (!segment_spans_.empty()) {
      const Reach segment = segment_span(batch, query);
      keep(reach, segment.first, segment.last);
    }
    if (!real_runs_.empty()) drop_padded_ends(reach, for_batch_row(real_runs_, batch));

    const int64_t origin = reach.first;
    if (const int64_t block = rules_.block_causal; block > 0) {
      keep(reach, 0, run_start(at, origin, block) + block);
    } else if (rules_.causal) {
      keep(reach, 0, at + 1);
    }
    if (rules_.chunk > 0) {
      const int64_t start = run_start(at, origin, rules_.chunk);
      keep(reach, start, start + rules_.chunk);
    }
    if (rules_.window_left >= 0) keep(reach, at - rules_.window_left, rules_.keys);
    if (rules_.window_right >= 0) keep(reach, 0, at + rules_.window_right + 1);
    if (rules_.window > 0) keep(reach, at - rules_.window + 1, at + rules_.window);
    if (!rules_.padded_queries_attend && is_masked_out(rules_, batch, at)) keep(reach, 0, 0);
    return reach;
  }

  bool has_bias() const {
    return rules_.pattern || !rules_.real_keys.empty() || !rules_.key_segments.empty();
  }

  void add_bias(const Row& query, int64_t first_key, std::span<double> bias) const {
    if (rules_.pattern) rules_.pattern(query, first_key, bias);
    if (!rules_.real_keys.empty()) {
      const std::vector<bool>& real = for_batch_row(rules_.real_keys, query.batch);
      for (size_t i = 0; i < bias.size(); ++i) {
        if (!real[first_key + i]) bias[i] = kHidden;
      }
    }
    if (!rules_.key_segments.empty()) {
      const int64_t own = for_batch_row(rules_.query_segments, query.batch)[query.token];
      const std::vector<int64_t>& ids = for_batch_row(rules_.key_segments, query.batch);
      for (size_t i = 0; i < bias.size(); ++i) {
        if (ids[first_key + i] != own) bias[i] = kHidden;
      }
    }
  }

 private:
  Reach segment_span(int64_t batch, int64_t query) const {
    const auto& spans = for_batch_row(segment_spans_, batch);
    const auto found = spans.find(for_batch_row(rules_.query_segments, batch)[query]);
    if (found == spans.end()) return {};
    return found->second;
  }

  MaskRules rules_;
  // For each list of ids, the keys from the first real one to the last that have an id.
  std::vector<std::map<int64_t, Reach>> segment_spans_;
  ByBatchRow<Reach> real_runs_;
};

}  // namespace

double Mask::bias(const Row& query, int64_t key) const {
  if (!reach(query.batch, query.token).has(key)) return kHidden;
  double value = 0;
  if (add_bias) add_bias(query, key, {&value, 1});
  return value;
}

bool Mask::sees_any(const Row& query) const {
  const Reach keys = reach(query.batch, query.token);
  if (!add_bias) return !keys.empty();
  // A query nearly always sees itself, and otherwise the keys are searched.
  if (sees(query, keys.position)) return true;
  constexpr int64_t kStep = 64;
  for (int64_t first = keys.first; first < keys.last; first += kStep) {
    std::array<double, kStep> values{};
    const std::span bias = std::span(values).first(std::min(kStep, keys.last - first));
    add_bias(query, first, bias);
    if (std::ranges::max(bias) > kHidden) return true;
  }
  return false;
}

void MaskRules::pack(const std::vector<int64_t>& document_lengths,
                     const std::vector<int64_t>& query_counts) {
  documents.clear();
  if (document_lengths.empty()) return;
  documents.resize(std::max<size_t>({lengths.size(), query_lengths.size(), 1}));
  for (int64_t batch = 0; batch < std::ssize(documents); ++batch) {
    const Document whole = unpadded(*this, batch);
    const auto query_at = [&](int64_t position) {
      return std::clamp<int64_t>(position - position_in(*this, whole, 0), 0, whole.query_end);
    };
    Document last;
    for (size_t i = 0; i < document_lengths.size(); ++i) {
      const int64_t begin = last.key_end;
      const int64_t end = std::min(begin + document_lengths[i], whole.key_end);
      if (begin == end) continue;
      Document next{.query_begin = query_at(begin),
                    .query_end = query_at(end),
                    .key_begin = begin,
                    .key_end = end};
      if (!query_counts.empty()) {
        next.query_begin = last.query_end;
        next.query_end = last.query_end + std::min(query_counts[i], end - begin);
      }
      last = documents[batch].emplace_back(next);
    }
  }
}

bool MaskRules::is_real_query(int64_t batch, int64_t query) const {
  const Document document = document_of(*this, batch, query);
  if (document.query_end == 0) return false;
  return padded_queries_attend || !is_masked_out(*this, batch, position_in(*this, document, query));
}

bool MaskRules::is_real_key(int64_t batch, int64_t key) const {
  if (key >= unpadded(*this, batch).key_end) return false;
  if (!real_keys.empty() && !for_batch_row(real_keys, batch)[key]) return false;
  if (documents.empty()) return true;
  const std::vector<Document>& own = for_batch_row(documents, batch);
  const auto found = std::ranges::upper_bound(own, key, {}, &Document::key_end);
  return found != own.end() && found->key_begin <= key;
}

Mask mask_of(MaskRules rules) {
  const auto shared = std::make_shared<const RuleMask>(std::move(rules));
  Mask mask{.reach = std::bind_front(&RuleMask::reach, shared)};
  if (shared->has_bias()) mask.add_bias = std::bind_front(&RuleMask::add_bias, shared);
  return mask;
}

}  // namespace ringbench::reference
