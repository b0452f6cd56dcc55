#include "tool/check/reading/offsets.hpp"

#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

struct Offsets {
  TensorId tensor = TensorId::cu_seqlens;
  std::string label;
  std::vector<int64_t> values;  // There is one more than there are documents.

  int64_t count() const { return std::ssize(values) - 1; }
  int64_t length(int64_t document) const { return values[document + 1] - values[document]; }
};

std::vector<int64_t> offsets_in(const TensorPart& part, const Case& c) {
  const std::vector<int64_t>& shape = part.stored->shape;
  if (shape.size() != 1 && (shape.size() != 2 || shape[0] != 1)) {
    refuse("{} has shape {}, but needs one axis, with an entry more than there are documents",
           part.label(), part.shape_text());
  }
  require_few_entries(part, c.batch * std::max(c.query_len, c.seq_len));
  std::vector<int64_t> values = whole_numbers_of(part).front();
  while (!values.empty() && values.back() == -1) values.pop_back();  // NeMo pads the list so.
  if (values.size() < 2 || values.front() != 0 || !std::ranges::is_sorted(values)) {
    refuse("{} is {}, but offsets begin at 0, never fall, and end after the last document",
           part.label(), quote(join(values)));
  }
  return values;
}

std::optional<Offsets> offsets_named(const TensorSet& tensors, const Case& c, TensorId tensor) {
  if (!tensors.has(tensor)) return {};
  const std::vector<TensorPart>& parts = tensors.parts(tensor);
  Offsets offsets{
      .tensor = tensor, .label = parts.front().label(), .values = offsets_in(parts.front(), c)};
  for (const TensorPart& part : parts) {
    if (offsets_in(part, c) == offsets.values) continue;
    refuse("{} differs from its copy in {}; offsets are global, so every rank must save the same",
           part.label(), quote(parts.front().path));
  }
  return offsets;
}

struct OffsetPair {
  std::optional<Offsets> queries, keys;
};

// A side without offsets of its own takes the shared ones, or in self attention the other side's.
OffsetPair offset_pair(const TensorSet& tensors, const Case& c, TensorId shared,
                       TensorId of_queries, TensorId of_keys) {
  const std::optional<Offsets> both = offsets_named(tensors, c, shared);
  OffsetPair pair{.queries = offsets_named(tensors, c, of_queries),
                  .keys = offsets_named(tensors, c, of_keys)};
  const bool is_self_attention = c.query_len == c.seq_len;
  const bool both_is_spare = is_self_attention || (pair.queries && pair.keys);
  for (const std::optional<Offsets>& own : {pair.queries, pair.keys}) {
    if (!both || !own || !both_is_spare || own->values == both->values) continue;
    refuse("{} is {}, but {} is {}; leave one out with --ignore", both->label,
           quote(join(both->values)), own->label, quote(join(own->values)));
  }
  if (!pair.queries) pair.queries = both ? both : pair.keys;
  if (!pair.keys) pair.keys = both ? both : pair.queries;
  if (pair.queries && pair.queries->tensor == pair.keys->tensor && !is_self_attention) {
    refuse("{} cannot be for both the {} queries and the {} keys; save {} and {}",
           pair.queries->label, c.query_len, c.seq_len, name_of(of_queries), name_of(of_keys));
  }
  return pair;
}

// One side of one document.
struct DocumentRoom {
  std::optional<int64_t> batch;  // It is unset if every batch row has the document.
  int64_t begin = 0;
  int64_t end = 0;  // The real tokens end here.
};

void require_as_many(const Offsets& a, const Offsets& b) {
  if (a.count() == b.count()) return;
  refuse("{} has {}, but {} has {}", a.label, counted(a.count(), "document"), b.label, b.count());
}

// TransformerEngine describes a padded batch so, with one document in each row.
bool gives_row_lengths(const Offsets& offsets, int64_t tokens, int64_t batch) {
  if (batch == 1 || offsets.count() != batch || offsets.values.back() == tokens) return false;
  for (int64_t i = 0; i < batch; ++i) {
    if (offsets.length(i) > tokens) return false;
  }
  return true;
}

// `starts` is `real` if the documents are not padded.
std::vector<DocumentRoom> document_rooms(const Offsets& real, const Offsets& starts, int64_t tokens,
                                         int64_t batch) {
  require_as_many(real, starts);
  std::vector<DocumentRoom> rooms;
  if (real.tensor == starts.tensor && gives_row_lengths(real, tokens, batch)) {
    for (int64_t i = 0; i < batch; ++i) rooms.push_back({.batch = i, .end = real.length(i)});
    return rooms;
  }
  const int64_t end = starts.values.back();
  if (end != tokens && end != tokens * batch) {
    refuse(
        "{} ends at {}, but there are {}; offsets count the tokens of all ranks, and padding "
        "needs cu_seqlens_padded beside them",
        starts.label, end, counted(tokens * batch, "token"));
  }
  for (int64_t i = 0; i < real.count(); ++i) {
    if (real.length(i) > starts.length(i)) {
      refuse("{} gives document {} {}, but {} leaves room for only {}", real.label, i,
             counted(real.length(i), "token"), starts.label, starts.length(i));
    }
    DocumentRoom room{.begin = starts.values[i]};
    if (end != tokens) {
      room.batch = std::min(room.begin / tokens, batch - 1);
      room.begin -= *room.batch * tokens;
    }
    room.end = room.begin + real.length(i);
    if (room.end > tokens)
      refuse("document {} of {} runs from one batch row of {} into the next", i, real.label,
             counted(tokens, "token"));
    rooms.push_back(room);
  }
  return rooms;
}

}  // namespace

std::optional<OffsetDocuments> read_offsets(const TensorSet& tensors, const Case& c) {
  using enum TensorId;
  OffsetPair real = offset_pair(tensors, c, cu_seqlens, cu_seqlens_q, cu_seqlens_k);
  OffsetPair starts =
      offset_pair(tensors, c, cu_seqlens_padded, cu_seqlens_q_padded, cu_seqlens_k_padded);
  if (!real.keys && !starts.keys) return {};
  if (!real.keys) real = starts;
  if (!starts.keys) starts = real;
  require_as_many(*real.queries, *real.keys);
  const auto queries = document_rooms(*real.queries, *starts.queries, c.query_len, c.batch);
  const auto keys = document_rooms(*real.keys, *starts.keys, c.seq_len, c.batch);

  const int64_t lists = keys.front().batch ? c.batch : 1;
  OffsetDocuments found{.source = real.keys->tensor};
  found.documents.resize(lists);
  found.query_starts.resize(lists);
  found.key_starts.resize(lists);
  for (size_t i = 0; i < keys.size(); ++i) {
    if (queries[i].batch != keys[i].batch) {
      refuse("{} and {} put document {} in different batch rows", real.queries->label,
             real.keys->label, i);
    }
    const int64_t list = keys[i].batch.value_or(0);
    found.query_starts[list].push_back(queries[i].begin);
    found.key_starts[list].push_back(keys[i].begin);
    if (queries[i].begin == queries[i].end && keys[i].begin == keys[i].end) continue;
    found.documents[list].push_back({.query_begin = queries[i].begin,
                                     .query_end = queries[i].end,
                                     .key_begin = keys[i].begin,
                                     .key_end = keys[i].end});
  }
  return found;
}

}  // namespace ringbench
