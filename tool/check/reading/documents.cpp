#include "tool/check/reading/documents.hpp"

#include <numeric>
#include <set>

#include "tool/check/reading/offsets.hpp"
#include "tool/problem/document_spans.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

using DocumentList = std::vector<reference::Document>;

// Documents with these numbers of keys and of queries. Without the latter, the queries are the
// batch row's last positions, or its first.
DocumentList documents_of_lengths(const reference::MaskRules& padding, int64_t batch,
                                  const std::vector<int64_t>& lengths,
                                  const std::vector<int64_t>& query_counts) {
  reference::MaskRules row{
      .queries = padding.queries, .keys = padding.keys, .top_left = padding.top_left};
  if (!padding.lengths.empty()) row.lengths = {padding.lengths[batch]};
  if (!padding.query_lengths.empty()) row.query_lengths = {padding.query_lengths[batch]};
  row.pack(lengths, query_counts);
  return row.documents.front();
}

// The keys' ids or positions gave these lengths, and --query-documents may place the queries.
DocumentList documents_of_key_runs(const PlacedFiles& files, const reference::MaskRules& padding,
                                   int64_t batch, const std::vector<int64_t>& lengths) {
  const std::vector<int64_t>& counts = files.c.query_documents;
  if (!counts.empty() && counts.size() != lengths.size()) {
    refuse("--query-documents gives {}, but batch row {} of the files has {}; give one for each",
           counted(std::ssize(counts), "length"), batch, counted(std::ssize(lengths), "document"));
  }
  return documents_of_lengths(padding, batch, lengths, counts);
}

// The lengths of the runs of equal ids. The result is unset if an id has several runs.
std::optional<std::vector<int64_t>> runs_of_equal_ids(const std::vector<int64_t>& ids) {
  std::set<int64_t> seen;
  std::vector<int64_t> lengths;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (i == 0 || ids[i] != ids[i - 1]) {
      if (!seen.insert(ids[i]).second) return {};
      lengths.push_back(0);
    }
    ++lengths.back();
  }
  return lengths;
}

// The ids are the keys', and a query has that of the key at its position.
GivenDocuments documents_of_ids(const PlacedFiles& files, const reference::MaskRules& padding,
                                TensorId tensor) {
  const Case& c = files.c;
  GivenDocuments given{.source = files.tensors().spelling(tensor)};
  const TokenValues ids = token_values(files, tensor, Side::keys);
  if (c.query_len > c.seq_len) {
    refuse("{} has no ids for {} of the queries; save q_segment_ids and kv_segment_ids",
           given.source, c.query_len - c.seq_len);
  }
  for (int64_t batch = 0; batch < c.batch; ++batch) {
    const auto lengths = runs_of_equal_ids(for_batch_row(ids, batch));
    if (!lengths) break;
    given.runs.push_back(documents_of_key_runs(files, padding, batch, *lengths));
  }
  if (std::ssize(given.runs) == c.batch) return given;

  if (!c.query_documents.empty()) {
    refuse(
        "{} has ids whose tokens are apart, so --query-documents cannot place the queries; save "
        "q_segment_ids and kv_segment_ids",
        given.source);
  }
  given.runs.clear();
  for (int64_t batch = 0; batch < c.batch; ++batch) {
    const std::vector<int64_t>& keys = given.key_ids.emplace_back(for_batch_row(ids, batch));
    std::vector<int64_t>& queries = given.query_ids.emplace_back(c.query_len);
    const QueryPositions position_of(c, batch);
    for (int64_t query = 0; query < c.query_len; ++query)
      queries[query] = keys[std::clamp<int64_t>(position_of(query), 0, c.seq_len - 1)];
  }
  return given;
}

std::vector<GivenDocuments> documents_of_segments(const PlacedFiles& files,
                                                  const reference::MaskRules& padding) {
  using enum TensorId;
  const TensorSet& tensors = files.tensors();
  std::vector<GivenDocuments> all;
  if (tensors.has(q_segment_ids) && tensors.has(kv_segment_ids)) {
    GivenDocuments pair{.source = text("{} and {}", tensors.spelling(q_segment_ids),
                                       tensors.spelling(kv_segment_ids)),
                        .query_ids = token_values(files, q_segment_ids, Side::queries),
                        .key_ids = token_values(files, kv_segment_ids, Side::keys)};
    if (pair.query_ids == pair.key_ids) pair = documents_of_ids(files, padding, kv_segment_ids);
    all.push_back(std::move(pair));
  } else if (tensors.has(q_segment_ids) || tensors.has(kv_segment_ids)) {
    const TensorId only = tensors.has(q_segment_ids) ? q_segment_ids : kv_segment_ids;
    all.push_back(documents_of_ids(files, padding, only));
  }
  if (tensors.has(segment_ids)) all.push_back(documents_of_ids(files, padding, segment_ids));
  return all;
}

bool is_real_token(const reference::MaskRules& rules, Side side, int64_t batch, int64_t token) {
  return side == Side::keys ? rules.is_real_key(batch, token) : rules.is_real_query(batch, token);
}

// The lengths of the runs in which positions rise by one. Padding joins the run before it, and the
// positions may either count it or pass over it.
std::vector<int64_t> runs_of_positions(const std::vector<int64_t>& positions,
                                       const reference::MaskRules& padding, Side side,
                                       int64_t batch) {
  std::vector<int64_t> lengths = {0};
  std::optional<int64_t> previous;
  for (int64_t token = 0; token < std::ssize(positions); ++token) {
    if (is_real_token(padding, side, batch, token)) {
      if (previous) {
        const uint64_t step = static_cast<uint64_t>(positions[token]) - positions[*previous];
        if (step != 1 && std::cmp_not_equal(step, token - *previous)) lengths.push_back(0);
      }
      previous = token;
    }
    ++lengths.back();
  }
  return lengths;
}

// Each run of queries follows a cached prefix, so its last position says how many keys it has.
DocumentList documents_on_prefixes(const PlacedFiles& files, const std::vector<int64_t>& positions,
                                   const std::vector<int64_t>& lengths) {
  DocumentList documents;
  reference::Document last;
  for (const int64_t queries : lengths) {
    const int64_t end = last.query_end + queries;
    const int64_t keys = std::clamp<int64_t>(positions[end - 1], -1, kMaxLength) + 1;
    last = {.query_begin = last.query_end,
            .query_end = end,
            .key_begin = last.key_end,
            .key_end = last.key_end + keys};
    documents.push_back(last);
  }
  if (last.key_end != files.c.seq_len) {
    refuse(
        "{} starts {} among the queries, whose positions call for {}, but there are {}; save "
        "cu_seqlens_q and cu_seqlens_k, and leave it out with --ignore",
        files.tensors().spelling(TensorId::position_ids), counted(std::ssize(lengths), "document"),
        counted(last.key_end, "key"), files.c.seq_len);
  }
  return documents;
}

// Queries that follow a cached prefix are not the first positions of their document.
void require_no_prefix(const std::string& source, const std::vector<int64_t>& positions,
                       const std::vector<int64_t>& lengths) {
  int64_t end = 0;
  for (const int64_t queries : lengths) {
    end += queries;
    if (positions[end - 1] < queries) continue;
    refuse(
        "--causal-align top-left makes the queries the first positions, but {} puts query {} at "
        "position {}; leave out the flag, or the tensor with --ignore",
        source, end - 1, positions[end - 1]);
  }
}

GivenDocuments documents_of_positions(const PlacedFiles& files,
                                      const reference::MaskRules& padding) {
  const Side side = side_that_fits(files, TensorId::position_ids);
  const TokenValues positions = token_values(files, TensorId::position_ids, side);
  GivenDocuments given{.source = files.tensors().spelling(TensorId::position_ids)};
  for (int64_t batch = 0; batch < files.c.batch; ++batch) {
    const std::vector<int64_t>& own = for_batch_row(positions, batch);
    const std::vector<int64_t> lengths = runs_of_positions(own, padding, side, batch);
    if (padding.top_left && side == Side::queries && files.c.query_len < files.c.seq_len)
      require_no_prefix(given.source, own, lengths);
    if (lengths.size() == 1) {
      given.runs.push_back(
          {{.query_end = files.c.real_queries(batch), .key_end = files.c.real_keys(batch)}});
    } else if (side == Side::keys || files.c.query_len == files.c.seq_len) {
      given.runs.push_back(documents_of_key_runs(files, padding, batch, lengths));
    } else {
      given.runs.push_back(documents_on_prefixes(files, own, lengths));
    }
  }
  return given;
}

// Gives each token a number that only the tokens of its document have. Padding has none.
std::vector<std::optional<int64_t>> document_labels(const GivenDocuments& given, const Case& c,
                                                    Side side, int64_t batch) {
  if (given.runs.empty()) {
    const auto& ids = for_batch_row(side == Side::keys ? given.key_ids : given.query_ids, batch);
    return {ids.begin(), ids.end()};
  }
  std::vector<std::optional<int64_t>> labels(tokens_on(side, c));
  const DocumentList& runs = for_batch_row(given.runs, batch);
  for (int64_t i = 0; i < std::ssize(runs); ++i) {
    const int64_t begin = side == Side::keys ? runs[i].key_begin : runs[i].query_begin;
    const int64_t end = side == Side::keys ? runs[i].key_end : runs[i].query_end;
    std::fill(labels.begin() + begin, labels.begin() + end, i);
  }
  return labels;
}

// Refuses two spellings unless each real token has the same companions in both.
void require_same_documents(const GivenDocuments& a, const GivenDocuments& b, const Case& c,
                            const reference::MaskRules& padding) {
  for (int64_t batch = 0; batch < c.batch; ++batch) {
    std::map<int64_t, int64_t> a_to_b, b_to_a;
    for (const Side side : {Side::keys, Side::queries}) {
      const auto in_a = document_labels(a, c, side, batch);
      const auto in_b = document_labels(b, c, side, batch);
      for (int64_t token = 0; token < std::ssize(in_a); ++token) {
        if (!in_a[token] || !in_b[token] || !is_real_token(padding, side, batch, token)) continue;
        const bool b_parts =
            a_to_b.try_emplace(*in_a[token], *in_b[token]).first->second != *in_b[token];
        const bool a_parts =
            b_to_a.try_emplace(*in_b[token], *in_a[token]).first->second != *in_a[token];
        if (!a_parts && !b_parts) continue;
        refuse(
            "the documents disagree: {} {} of batch row {} is in another document by {}, but not "
            "by {}; correct one, or leave a tensor out with --ignore",
            side == Side::keys ? "token" : "query", token, batch, a_parts ? a.source : b.source,
            a_parts ? b.source : a.source);
      }
    }
  }
}

// Whether a case with these documents would be valid, and have the same ones as the rules.
bool are_documents_of(const reference::MaskRules& rules, const std::vector<int64_t>& lengths,
                      const std::vector<int64_t>& query_counts) {
  if (std::reduce(lengths.begin(), lengths.end()) != rules.keys) return false;
  if (!query_counts.empty()) {
    const auto holds = [](int64_t keys, int64_t queries) {
      return 1 <= queries && queries <= keys;
    };
    if (!std::ranges::equal(lengths, query_counts, holds) || !rules.query_lengths.empty() ||
        std::reduce(query_counts.begin(), query_counts.end()) != rules.queries)
      return false;
  }
  // Padding moves the queries that a case gives to a document, but not those that offsets do.
  int64_t batch_rows = std::ssize(rules.documents);
  if (!query_counts.empty()) batch_rows = std::max(batch_rows, std::ssize(rules.lengths));
  for (int64_t batch = 0; batch < batch_rows; ++batch) {
    if (for_batch_row(rules.documents, batch) !=
        documents_of_lengths(rules, batch, lengths, query_counts))
      return false;
  }
  return true;
}

}  // namespace

std::optional<GivenDocuments> read_documents(const PlacedFiles& files,
                                             const reference::MaskRules& padding) {
  std::vector<GivenDocuments> all;
  // Only offsets can say that there is padding between documents, so they come first.
  reference::MaskRules real = padding;
  if (const auto offsets = read_offsets(files.tensors(), files.c)) {
    all.push_back(
        {.source = files.tensors().spelling(offsets->source), .runs = offsets->documents});
    real.documents = offsets->documents;
  }
  if (!files.c.documents.empty()) {
    reference::MaskRules flagged = padding;
    flagged.pack(files.c.documents, files.c.query_documents);
    all.push_back({.source = files.c.query_documents.empty() ? "--documents"
                                                             : "--documents and --query-documents",
                   .runs = flagged.documents});
  }
  for (GivenDocuments& given : documents_of_segments(files, padding))
    all.push_back(std::move(given));
  if (files.file.has(TensorId::position_ids)) all.push_back(documents_of_positions(files, real));
  if (all.empty()) return {};

  for (size_t i = 1; i < all.size(); ++i)
    require_same_documents(all.front(), all[i], files.c, padding);
  GivenDocuments& first = all.front();
  const auto is_as_first = [&](const DocumentList& runs) { return runs == first.runs.front(); };
  if (first.runs.size() > 1 && std::ranges::all_of(first.runs, is_as_first)) first.runs.resize(1);
  return std::move(first);
}

std::optional<Case> with_documents_of(const reference::MaskRules& rules, Case c) {
  if (rules.documents.empty()) return {};
  std::vector<int64_t> query_counts;
  c.documents.clear();
  for (const reference::Document& document : rules.documents.front()) {
    if (document.key_end == document.key_begin) continue;
    c.documents.push_back(document.key_end - document.key_begin);
    query_counts.push_back(document.query_end - document.query_begin);
  }
  if (are_documents_of(rules, c.documents, c.query_documents)) return c;
  if (!c.query_documents.empty() || !are_documents_of(rules, c.documents, query_counts)) return {};
  c.query_documents = std::move(query_counts);
  return c;
}

}  // namespace ringbench
