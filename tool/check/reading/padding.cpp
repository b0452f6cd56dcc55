#include "tool/check/reading/padding.hpp"

#include "tool/check/reading/whole_numbers.hpp"
#include "tool/problem/fail.hpp"
#include "tool/verify/run_reference.hpp"

namespace ringbench {
namespace {

void require_zeros_and_ones(const TensorSet& tensors, const std::vector<int64_t>& values) {
  for (const int64_t value : values) {
    if (value == 0 || value == 1) continue;
    refuse(
        "attention_mask in {} holds {}, but with two axes it must be 1 for a real token and 0 "
        "for padding; {}",
        tensors.source(TensorId::attention_mask), value,
        value > 1 ? "if it numbers packed documents, name it segment_ids"
                  : "if it is added to the scores, save it as [batch, 1, 1, keys]");
  }
}

void require_same_as_lengths(const Case& c, const reference::ByBatchRow<bool>& real_keys) {
  for (int64_t batch = 0; batch < std::ssize(c.lengths); ++batch) {
    const std::vector<bool>& real = for_batch_row(real_keys, batch);
    for (int64_t key = 0; key < c.seq_len; ++key) {
      if (real[key] == (key < c.lengths[batch])) continue;
      refuse(
          "--lengths gives batch row {} {}, but attention_mask is {} at token {}; leave the flag "
          "out",
          batch, counted(c.lengths[batch], "real token"), real[key] ? 1 : 0, key);
    }
  }
}

}  // namespace

bool has_padding_mask(const TensorSet& tensors) {
  return tensors.has(TensorId::attention_mask) &&
         tensors.parts(TensorId::attention_mask).front().stored->shape.size() != 4;
}

reference::MaskRules read_padding(const PlacedFiles& files) {
  reference::MaskRules rules = mask_rules_of(files.c);
  rules.documents.clear();
  if (!has_padding_mask(files.tensors())) return rules;
  bool any_padding = false;
  for (const std::vector<int64_t>& values :
       token_values(files, TensorId::attention_mask, Side::keys)) {
    require_zeros_and_ones(files.tensors(), values);
    rules.real_keys.emplace_back(values.begin(), values.end());
    any_padding |= std::ranges::count(values, 0) > 0;
  }
  require_same_as_lengths(files.c, rules.real_keys);
  if (!any_padding || !rules.lengths.empty()) rules.real_keys.clear();
  return rules;
}

}  // namespace ringbench
