#include "tool/check/reading/read_files.hpp"

#include "tool/check/reading/dense_mask.hpp"
#include "tool/check/reading/documents.hpp"
#include "tool/check/reading/file_inputs.hpp"
#include "tool/check/reading/file_outputs.hpp"
#include "tool/check/reading/file_shards.hpp"
#include "tool/check/reading/readings.hpp"
#include "tool/check/reading/unknown_tensors.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

void require_partial_attention(const InputFile& file, const Case& c) {
  if (c.backward) {
    refuse(
        "--shards partial judges out and lse, which are over one rank's keys, and no gradients; "
        "leave those out with --ignore");
  }
  if (c.sinks && file.has(TensorId::sinks)) {
    refuse(
        "under --shards partial a sink belongs to no rank's keys; if it is added after the "
        "merge, leave it out with --ignore sinks");
  }
}

// Hides the keys that the rank does not hold. A key may be on several ranks.
reference::AddBias only_keys_of(int rank, const TokenMap& keys) {
  const auto held = std::make_shared<reference::ByBatchRow<bool>>();
  for (const TokenOwners& owners : *keys) {
    std::vector<bool>& row = held->emplace_back(owners.length());
    for (const int32_t token : owners.tokens_of(rank)) {
      if (token >= 0) row[token] = true;
    }
  }
  return [held](const reference::Row& query, int64_t first_key, std::span<double> bias) {
    const std::vector<bool>& row = for_batch_row(*held, query.batch);
    for (size_t i = 0; i < bias.size(); ++i) {
      if (!row[first_key + i]) bias[i] = reference::kHidden;
    }
  };
}

std::vector<CheckInput> partial_inputs(const PlacedFiles& files, const CheckInput& shared) {
  std::vector<CheckInput> by_rank;
  for (auto& outputs : read_partial_outputs(files)) {
    const int rank = static_cast<int>(by_rank.size());
    CheckInput& input = by_rank.emplace_back(shared);
    input.outputs = std::move(outputs);
    input.partial_rank = rank;
    add_pattern(input.mask, only_keys_of(rank, files.shards.keys));
  }
  return by_rank;
}

std::vector<TensorId> used_tensors(const InputFile& file, const Case& c) {
  std::vector<TensorId> used = file.used(c);
  for (const TensorId tensor : file.tensors().known()) {
    if (is_mask(tensor) || tensor == TensorId::token_index) used.push_back(tensor);
  }
  for (const TensorId tensor : outputs_in(file.tensors())) used.push_back(tensor);
  return used;
}

bool has_input_in_shards(const InputFile& file, const Case& c) {
  return !file.paged() &&
         std::ranges::any_of(std::array{TensorId::q, TensorId::k}, [&](TensorId tensor) {
           const std::vector<StoredView> views = file.views(tensor);
           return views.size() > 1 && views.front().shape().rows != tokens_on(side_of(tensor), c);
         });
}

}  // namespace

FilesAsRead read_files(const InputFile& file, const Job& job, const ReadingFlags& flags,
                       ParallelFor& parallel) {
  refuse_unknown_tensors(file, job.c);
  if (flags.shards.partial()) require_partial_attention(file, job.c);
  const std::vector<TensorId> used = used_tensors(file, job.c);
  file.tensors().load(file.stored_ids(used), reading_hooks.poll);
  const FileShards shards = read_shards(file, job.c, flags.shards);
  const PlacedFiles files{.file = file, .c = job.c, .shards = shards};
  const FileMask mask = read_mask(files, parallel);

  const auto holds_floats = [&](TensorId tensor) {
    return file.tensors().parts(tensor).front().stored->is_float();
  };
  CheckInput input{
      .job = job,
      .mask = mask.rules,
      .mask_is_added = std::ranges::any_of(dense_masks_in(file.tensors()), holds_floats),
      .has_model = flags.given.contains("model"),
      .inputs = read_inputs(files, mask.rules, parallel),
      .files_are_shards = has_input_in_shards(file, job.c)};
  input.job.c = with_documents_of(mask.rules, job.c).value_or(job.c);
  input.job.c.algorithm = shards.name;

  FilesAsRead read{.used = used};
  if (flags.shards.partial()) {
    read.parts = partial_inputs(files, input);
  } else {
    input.outputs = read_outputs(files);
    input.sharding = first_row_sharding(shards, job.c);
    read.parts.push_back(std::move(input));
  }
  read.findings = {.read_as = readings_of(files, mask, flags),
                   .ignored = file.tensors().others(read.used),
                   .notes = notes_on_ignored_settings(file.tensors())};
  return read;
}

}  // namespace ringbench
