#include "tool/check/reading/file_outputs.hpp"

#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

DType saved_dtype_of(const StoredView& view) {
  return dtype_of(view.stored().type).value_or(DType::fp32);
}

int64_t row_as_token(int64_t /*batch*/, int64_t row) { return row; }

GivenOutput given_output(const PlacedTensor& placed) {
  GivenOutput output{.read = placed, .saved_as = saved_dtype_of(placed.views().front())};
  for (int rank = 0; rank < std::ssize(placed.views()); ++rank) {
    const StoredView& view = placed.views()[rank];
    OutputPart& part = output.parts.emplace_back();
    part = {.rows = view.shape().rows, .token = row_as_token, .read = view};
    if (!placed.map()) continue;
    part.token = [map = placed.map(), rank](int64_t batch, int64_t row) -> int64_t {
      return for_batch_row(*map, batch).tokens_of(rank)[row];
    };
  }
  return output;
}

GivenOutput given_dsinks(const InputFile& file) {
  std::vector<StoredView> shares = file.views(TensorId::dsinks);
  if (!dsinks_are_shares(file)) {
    shares.erase(shares.begin() + 1, shares.end());
  } else if (std::ssize(shares) != file.tensors().ranks()) {
    refuse(
        "dsinks differs among {}, which are not the files of all ranks; give its total, or every "
        "rank's share",
        file.tensors().source(TensorId::dsinks));
  }
  return summed_dsinks(std::vector<RowReader>(shares.begin(), shares.end()),
                       saved_dtype_of(shares.front()));
}

PlacedTensor placed_output(const PlacedFiles& files, TensorId tensor) {
  const std::vector<StoredView> views = files.file.views(tensor);
  const std::vector<TensorPart>& parts = files.tensors().parts(tensor);
  if (files.tensors().ranks() == 1 && !files.try_to_place(tensor, views, side_of(tensor)))
    files.file.refuse_shape(tensor, parts.front());
  PlacedTensor placed = files.place(tensor, views, side_of(tensor));
  // A rank that gathers the keys has gradients for all of them, but only from its own queries.
  if (is_per_key(tensor) && !placed.map() && placed.find_disagreement()) {
    refuse(
        "{} is whole in every rank's file, but not the same in each, so each may be only that "
        "rank's share; save it after the sum over the ranks",
        name_of(tensor));
  }
  return placed;
}

}  // namespace

GivenOutput summed_dsinks(const std::vector<RowReader>& shares, DType saved_as) {
  const RowReader read = [shares](const RowId& row, std::span<float> total) {
    double sum = 0;
    for (const RowReader& share : shares) {
      share(row, total);
      sum += total[0];
    }
    total[0] = static_cast<float>(sum);
  };
  return {.parts = {{.rows = 1, .token = row_as_token, .read = read}},
          .read = read,
          .saved_as = saved_as};
}

std::vector<TensorId> judgeable_outputs() {
  std::vector<TensorId> outputs;
  for (const TensorTraits& row : tensor_table()) {
    if (row.role == TensorRole::output && row.read_from_files) outputs.push_back(row.id);
  }
  return outputs;
}

std::vector<TensorId> outputs_in(const TensorSet& tensors) {
  std::vector<TensorId> outputs = judgeable_outputs();
  std::erase_if(outputs, [&](TensorId tensor) { return !tensors.has(tensor); });
  return outputs;
}

bool dsinks_are_shares(const InputFile& file) {
  return file.has(TensorId::dsinks) &&
         PlacedTensor(file.views(TensorId::dsinks), nullptr).find_disagreement();
}

std::map<TensorId, GivenOutput> read_outputs(const PlacedFiles& files) {
  std::map<TensorId, GivenOutput> outputs;
  for (const TensorId tensor : outputs_in(files.tensors())) {
    outputs[tensor] = tensor == TensorId::dsinks ? given_dsinks(files.file)
                                                 : given_output(placed_output(files, tensor));
  }
  return outputs;
}

std::vector<std::map<TensorId, GivenOutput>> read_partial_outputs(const PlacedFiles& files) {
  std::vector<std::map<TensorId, GivenOutput>> by_rank(files.tensors().ranks());
  for (const TensorId tensor : outputs_in(files.tensors())) {
    const std::vector<StoredView> views = files.file.views(tensor);
    if (views.size() != by_rank.size()) {
      refuse(
          "--shards partial needs each rank's own {}, but it is only in {}; judge a merged result "
          "with --shards ring",
          name_of(tensor), files.tensors().source(tensor));
    }
    files.place(tensor, views, Side::queries);  // It refuses a part that lacks some of the queries.
    for (size_t rank = 0; rank < views.size(); ++rank)
      by_rank[rank][tensor] = given_output({{views[rank]}, nullptr});
  }
  return by_rank;
}

}  // namespace ringbench
