// The part of ModelCases that chooses among the kinds of layer, by --model-layer or by a file.
#include <cctype>
#include <cmath>

#include "tool/base/lists.hpp"
#include "tool/cli/model_cases.hpp"
#include "tool/cli/model_layer_words.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

std::string heads_and_dims_text(const LayerGroup& shape) {
  return text("{}:{} heads with dims {} and {}", shape.heads, shape.kv_heads, shape.head_dim,
              shape.value_dim);
}

// One of `size` tensor-parallel GPUs has these heads. A KV head is copied if there are too few.
std::optional<LayerGroup> tensor_parallel_shard(LayerGroup shape, int64_t size) {
  const bool splits_kv_heads = shape.kv_heads % size == 0 || size % shape.kv_heads == 0;
  if (shape.heads % size != 0 || !splits_kv_heads) return {};
  shape.heads /= size;
  shape.kv_heads = std::max<int64_t>(shape.kv_heads / size, 1);
  return shape;
}

}  // namespace

void ModelCases::keep_named_kinds() {
  if (model_.kinds.front().layers.empty())
    refuse("--model-layer needs the model's layers, but {}", model_.notes.back());
  const std::string word = canonical(options_.view("model-layer"));
  std::optional<int64_t> number;
  if (std::isdigit(static_cast<unsigned char>(word.front())) != 0) {
    number = options_.count("model-layer", kMaxLayers, /*least=*/0);
  } else if (std::ranges::count(layer_kind_words(), word) == 0) {
    refuse("--model-layer is a layer's number, {}, not {}{}",
           join(layer_kind_words(), ", ", " or "), quote(word),
           suggestion(word, layer_kind_words()));
  }

  const std::string found = kinds_text(model_.kinds);
  std::erase_if(model_.kinds, [&](const AttentionKind& kind) {
    if (number) return !std::ranges::binary_search(kind.layers, *number);
    return layer_kind_word(kind.shape) != word;
  });
  if (model_.kinds.empty()) {
    refuse("--model-layer is {}, but the model's attention is {}", word, found);
  }
  if (number && model_.scores.divides_by_layer) {
    model_.scores.scale_factor /= static_cast<double>(*number + 1);
    model_.scores.divides_by_layer = false;
  }
}

void ModelCases::keep_kinds_with_shapes_of(const InputFile& file) {
  const LayerGroup found{.heads = file.shape(TensorId::q).heads,
                         .kv_heads = file.shape(TensorId::k).heads,
                         .head_dim = file.shape(TensorId::q).dim,
                         .value_dim = file.shape(TensorId::v).dim};
  // Gives the tensor-parallel size at which a GPU has the file's shapes, or 0 if there is none.
  std::vector<std::string> wanted;
  const auto size_for_shape = [&](LayerGroup shape) -> int64_t {
    add_once(wanted, heads_and_dims_text(shape));
    if (!file.value_dim()) shape.value_dim = found.value_dim;
    const int64_t size = std::max<int64_t>(shape.heads / std::max<int64_t>(found.heads, 1), 1);
    const std::optional<LayerGroup> shard = tensor_parallel_shard(shape, size);
    return shard && heads_and_dims_text(*shard) == heads_and_dims_text(found) ? size : 0;
  };
  const auto size_for = [&](const AttentionKind& kind) {
    const int64_t expanded = size_for_shape(kind.shape);
    return std::max(expanded, size_for_shape(absorbed_shape(kind.shape)));
  };
  std::erase_if(model_.kinds, [&](const AttentionKind& kind) { return size_for(kind) == 0; });
  if (model_.kinds.empty()) {
    refuse(
        "--{} has {}, but the tensors have {}, which is no tensor-parallel share of that; leave "
        "the flag out",
        options_.has("model-layer") ? "model-layer" : "model", join(wanted, ", or "),
        heads_and_dims_text(found));
  }

  // One kind's whole heads may be a share of another's. Both are kept, as the tensors could be
  // either.
  const auto is_whole = [&](const AttentionKind& kind) { return size_for(kind) == 1; };
  if (std::ranges::any_of(model_.kinds, is_whole)) return;
  if (model_.scores.alibi && !options_.has("alibi") && !options_.has("inputs") &&
      !file.has(TensorId::alibi_slopes)) {
    refuse(
        "the tensors have {} of the model's {}, and ALiBi's slopes depend on which; save them as "
        "alibi_slopes",
        found.heads, counted(model_.kinds.front().shape.heads, "head"));
  }
  model_.notes.push_back(
      text("the tensors have only {}, so they were taken as one GPU's under tensor parallelism",
           counted(found.heads, "head")));
}

// Lists where the flags or a capture have given the case another value than the model's.
std::vector<std::string> ModelCases::departures(const Case& c, const AttentionKind& kind) const {
  std::vector<std::string> found;
  const auto compare = [&](std::string_view what, double used, double own, double tolerance) {
    const auto shown = [](double value) { return value == 0 ? "none" : text("{:.9g}", value); };
    if (std::abs(used - own) > tolerance * own)
      found.push_back(text("the {} is {} and the model's {}", what, shown(used), shown(own)));
  };
  const auto compare_counts = [&](std::string_view what, int64_t used, int64_t own) {
    compare(what, static_cast<double>(used), static_cast<double>(own), 0);
  };
  constexpr double kTypedDigits = 1e-3;
  // Blocks replace the causal edge, and a dense mask may hold it.
  if (is_causal(c.mask) != model_.causal && c.edges.block_causal == 0 && !file_->dense_mask) {
    found.emplace_back(model_.causal ? "the mask is not causal and the model's is"
                                     : "the mask is causal and the model's is not");
  }
  compare_counts("window", c.edges.left() + 1, kind.shape.window);
  compare_counts("chunk", c.edges.chunk, kind.shape.chunk);
  compare_counts("block", c.edges.block_causal, kind.shape.block_causal);
  compare("scale", c.scale, scale_of(c, kind.shape), kTypedDigits);
  compare("soft cap", c.softcap, model_.scores.softcap, kTypedDigits);
  return found;
}

void ModelCases::keep_kind_of_tensors(const Case& plain) {
  const auto distance = [&](const AttentionKind& kind) {
    return departures(with_kind(plain, kind), kind).size();
  };
  const size_t least = distance(std::ranges::min(model_.kinds, {}, distance));
  std::erase_if(model_.kinds, [&](const AttentionKind& kind) { return distance(kind) > least; });

  if (cases_of_kinds(plain).size() > 1) {
    refuse(
        "with these heads the model's attention is {}, and a layer that lost its mask would pass "
        "as another; give the layer's number or kind as --model-layer",
        kinds_text(model_.kinds));
  }
  const AttentionKind& kind = model_.kinds.front();
  for (const std::string& departure : departures(with_kind(plain, kind), kind))
    model_.notes.push_back(text("this is not the attention of --model: {}", departure));
}

}  // namespace ringbench
