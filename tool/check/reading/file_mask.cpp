#include "tool/check/reading/file_mask.hpp"

#include "tool/check/check_input.hpp"
#include "tool/check/reading/documents.hpp"
#include "tool/check/reading/padding.hpp"
#include "tool/check/reading/topk_indices.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

std::string padding_words(const PlacedFiles& files, const reference::MaskRules& rules) {
  int64_t padded = 0;
  for (int64_t batch = 0; batch < files.c.batch; ++batch) {
    for (int64_t key = 0; key < rules.keys; ++key) padded += rules.is_real_key(batch, key) ? 0 : 1;
  }
  return text("{} marks {} of {} as padding", files.tensors().spelling(TensorId::attention_mask),
              grouped(padded), counted(files.c.batch * rules.keys, "key"));
}

// Whether each batch row is one document.
bool documents_hide_nothing(const reference::MaskRules& rules, const Case& c) {
  for (int64_t batch = 0; batch < c.batch && !rules.documents.empty(); ++batch) {
    const reference::Document row{.query_end = c.real_queries(batch),
                                  .key_end = c.real_keys(batch)};
    if (for_batch_row(rules.documents, batch) != std::vector{row}) return false;
  }
  return true;
}

void add_documents(const PlacedFiles& files, FileMask& mask) {
  const Case& c = files.c;
  const bool awaits_documents = c.documents.empty() && !c.query_documents.empty();
  std::optional<GivenDocuments> given = read_documents(files, mask.rules);
  if (!given && awaits_documents) refuse("{}", why_invalid(c).value());
  if (!given) return;
  mask.documents_source = given->source;
  mask.rules.documents = std::move(given->runs);
  mask.rules.query_segments = std::move(given->query_ids);
  mask.rules.key_segments = std::move(given->key_ids);
  if (awaits_documents && !with_documents_of(mask.rules, c)) {
    refuse(
        "--query-documents is {}, which does not fit the documents of {} and the {} rows of q; "
        "correct the flag, or leave it out",
        quote(join(c.query_documents)), mask.documents_source, c.query_len);
  }
  // Under --query-documents, even a single document says which of the queries are padding.
  if (c.query_documents.empty() && documents_hide_nothing(mask.rules, c))
    mask.rules.documents.clear();
}

[[noreturn]] void refuse_to_run(const std::string& name, std::string_view reason) {
  refuse(
      "{} in --inputs {}, which ringbench's own algorithms cannot run; leave it out with "
      "--ignore, or judge another implementation's results with ringbench check",
      name, reason);
}

void take_documents(const FileMask& mask, Case& c) {
  if (mask.rules.documents.empty() && mask.rules.key_segments.empty()) return;
  if (mask.documents_source.starts_with("--documents")) return;
  std::optional<Case> with_documents = with_documents_of(mask.rules, c);
  if (!with_documents)
    refuse_to_run(mask.documents_source, "gives documents that do not fill every batch row alike");
  c = *std::move(with_documents);
}

// A case pads only at the end, and takes the queries of cross attention to be aligned with that.
void take_padding(const reference::MaskRules& rules, const std::string& name, Case& c) {
  for (int64_t batch = 0; batch < c.batch; ++batch) {
    const std::vector<bool>& real = for_batch_row(rules.real_keys, batch);
    const auto end = std::find(real.begin(), real.end(), false);
    if (end == real.begin() || std::find(end, real.end(), true) != real.end())
      refuse_to_run(name, "has padding that does not follow the real tokens");
    c.lengths.push_back(end - real.begin());
  }
  if (c.query_len != c.seq_len && (positions_matter(c) || !c.documents.empty()))
    refuse_to_run(name, "puts padding among the positions of the queries");
  c.mask = is_causal(c.mask) ? Mask::padding_causal : Mask::padding;
}

}  // namespace

void add_pattern(reference::MaskRules& rules, reference::AddBias pattern) {
  if (!rules.pattern) {
    rules.pattern = std::move(pattern);
    return;
  }
  rules.pattern = [first = std::move(rules.pattern), second = std::move(pattern)](
                      const reference::Row& query, int64_t first_key, std::span<double> bias) {
    first(query, first_key, bias);
    second(query, first_key, bias);
  };
}

FileMask read_mask(const PlacedFiles& files, ParallelFor& parallel) {
  FileMask mask{.rules = read_padding(files)};
  if (has_padding_mask(files.tensors())) mask.words.push_back(padding_words(files, mask.rules));
  add_documents(files, mask);
  const auto add = [&](MaskPattern pattern) {
    add_pattern(mask.rules, std::move(pattern.add_bias));
    mask.words.push_back(std::move(pattern.words));
  };
  for (const TensorId tensor : dense_masks_in(files.tensors()))
    add(read_dense_mask(files, tensor, parallel));
  if (files.file.has(TensorId::topk_indices)) add(read_topk_indices(files, mask.rules, parallel));
  return mask;
}

std::optional<std::string> why_invalid_before_reading(Case c) {
  if (c.documents.empty()) c.query_documents.clear();
  return why_invalid(c);
}

Case with_mask_of_file(const InputFile& file, Case c) {
  const TensorSet& tensors = file.tensors();
  for (const TensorId tensor : dense_masks_in(tensors))
    refuse_to_run(tensors.spelling(tensor), "is a dense mask");
  if (file.has(TensorId::topk_indices))
    refuse_to_run(tensors.spelling(TensorId::topk_indices), "is a sparse mask");
  if (file.has(TensorId::token_index))
    refuse_to_run(tensors.spelling(TensorId::token_index), "describes one rank's shard");
  if (std::ranges::none_of(tensors.known(), is_mask)) return c;

  // A padding mask that lacks --lengths may be about to get them from the file.
  const Mask asked = c.mask;
  if (c.lengths.empty()) c.mask = is_causal(asked) ? Mask::causal : Mask::none;
  const bool is_valid = !why_invalid_before_reading(c);
  c.mask = asked;
  if (!is_valid) return c;

  const FileShards whole;
  const PlacedFiles files{.file = file, .c = c, .shards = whole};
  FileMask mask{.rules = read_padding(files)};
  add_documents(files, mask);
  take_documents(mask, c);
  if (!mask.rules.real_keys.empty())
    take_padding(mask.rules, tensors.spelling(TensorId::attention_mask), c);
  return c;
}

}  // namespace ringbench
