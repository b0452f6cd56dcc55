#include "tool/problem/advice/architecture.hpp"

#include <algorithm>

namespace ringbench {
namespace {

// Sizes are multiplied as doubles, which cannot overflow.
double matrix_size(int64_t rows, int64_t columns) {
  return static_cast<double>(rows) * static_cast<double>(columns);
}

// Queries are projected from a vector of this size.
int64_t query_source_dim(const Trunk& trunk) {
  return trunk.query_rank > 0 ? trunk.query_rank : trunk.hidden_dim;
}

double output_parameters(const Trunk& trunk, int64_t width) {
  double parameters = matrix_size(width, trunk.hidden_dim);
  if (trunk.output_rank > 0)
    parameters = matrix_size(trunk.output_rank, width + trunk.output_groups * trunk.hidden_dim);
  if (trunk.gates_output) parameters += matrix_size(trunk.hidden_dim, width);
  return parameters;
}

double key_value_parameters(const Trunk& trunk, const ModelLayer& layer, const LayerGroup& shape) {
  if (shape.shares_cache) return 0;
  if (shape.latent_dim > 0) {
    const int64_t plain_dim = std::max<int64_t>(shape.head_dim - shape.rotary_dim, 0);
    return matrix_size(shape.latent_dim, shape.heads * (plain_dim + shape.value_dim));
  }
  int64_t dims = shape.head_dim + shape.value_dim;
  if (shape.keys_are_values || shape.latent || layer.values_reuse_key_projection)
    dims = shape.head_dim;
  return matrix_size(trunk.hidden_dim, shape.kv_heads * dims);
}

// Counts the indexer and the compressor.
double selection_parameters(const Trunk& trunk, const LayerGroup& shape) {
  const double queries = matrix_size(query_source_dim(trunk), shape.index_heads * shape.index_dim) +
                         matrix_size(trunk.hidden_dim, shape.index_heads);
  if (shape.compress_ratio == 0) return queries + matrix_size(trunk.hidden_dim, shape.index_dim);

  // A compressor projects a value and a gate. Under an indexer its runs of tokens overlap, so it
  // projects each twice.
  const int64_t projections = shape.index_dim > 0 ? 4 : 2;
  return queries + matrix_size(trunk.hidden_dim, projections * (shape.head_dim + shape.index_dim));
}

void count_attention(const Trunk& trunk, const ModelLayer& layer, AlikeLayers& kind) {
  if (layer.recurrence) {
    kind.linear = layer.recurrence->parameters;
    kind.state_bytes = layer.recurrence->state_bytes;
  }
  kind.attention = layer.extra_attention + kind.linear;
  if (!layer.attention) return;
  const LayerGroup& shape = *layer.attention;
  kind.kv_projections = key_value_parameters(trunk, layer, shape);
  kind.attention += matrix_size(query_source_dim(trunk), shape.heads * shape.head_dim) +
                    kind.kv_projections + output_parameters(trunk, shape.heads * shape.value_dim);
  kind.other +=
      matrix_size(trunk.hidden_dim, trunk.query_rank + shape.latent_dim + shape.rotary_dim) +
      selection_parameters(trunk, shape);
}

double mlp_matrices(const Trunk& trunk) { return trunk.gated_mlp ? 3 : 2; }

void count_mlp(const Trunk& trunk, const ModelLayer& layer, AlikeLayers& kind) {
  kind.mlp_width = layer.mlp_width;
  kind.has_experts = layer.has_experts;
  kind.dense_mlp = mlp_matrices(trunk) * matrix_size(trunk.hidden_dim, layer.mlp_width);
  if (!layer.has_experts) return;
  kind.dense_mlp += 2 * matrix_size(trunk.hidden_dim, trunk.expert_dim);
  kind.other += matrix_size(trunk.hidden_dim, trunk.experts);
}

bool is_in_group(const LayerGroup& shape, LayerGroup group) {
  group.count = 0;
  return group == shape;
}

// Biases and the norms within attention are left out. They are about a thousandth of the smallest
// models.
AlikeLayers kind_of_layer(const std::optional<Trunk>& trunk, const ModelLayer& layer,
                          const std::vector<LayerGroup>& groups) {
  AlikeLayers kind;
  for (size_t i = 0; layer.attention && i < groups.size(); ++i) {
    if (is_in_group(*layer.attention, groups[i])) kind.group = i;
  }
  if (!trunk) return kind;
  count_attention(*trunk, layer, kind);
  count_mlp(*trunk, layer, kind);
  kind.other += layer.extra_other +
                kind.blocks() * matrix_size(trunk->norms_per_layer / 2, trunk->hidden_dim);
  return kind;
}

std::vector<AlikeLayers> kinds_of_layers(const Architecture& architecture,
                                         const std::vector<LayerGroup>& groups) {
  std::vector<AlikeLayers> kinds;
  std::vector<ptrdiff_t> kind_indices;
  for (const ModelLayer& layer : architecture.layers) {
    const AlikeLayers kind = kind_of_layer(architecture.trunk, layer, groups);
    kind_indices.push_back(std::ranges::find(kinds, kind) - kinds.begin());
    if (kind_indices.back() == std::ssize(kinds)) kinds.push_back(kind);
  }
  for (ptrdiff_t i = 0; i < std::ssize(kinds); ++i) {
    std::vector<int32_t>& before = kinds[i].count_before;
    before.push_back(0);
    for (const ptrdiff_t index : kind_indices)
      before.push_back(before.back() + (index == i ? 1 : 0));
  }
  return kinds;
}

ModelSize size_of_layers(const Trunk& trunk, const std::vector<ModelLayer>& layers,
                         const std::vector<AlikeLayers>& kinds) {
  const double table = matrix_size(trunk.vocabulary, trunk.hidden_dim);
  const double outside_layers = static_cast<double>(trunk.hidden_dim) + trunk.extra_other;
  ModelSize size{.hidden_dim = trunk.hidden_dim,
                 .vocabulary = trunk.vocabulary,
                 .gated_mlp = trunk.gated_mlp,
                 .qk_norm = trunk.qk_norm,
                 .norms_per_layer = trunk.norms_per_layer,
                 .embedding = table + trunk.extra_embedding,
                 .output = trunk.ties_output ? 0 : table,
                 .other = outside_layers,
                 .other_outside_layers = outside_layers};
  for (const ModelLayer& layer : layers) size.embedding += layer.extra_embedding;
  for (const AlikeLayers& kind : kinds) {
    const auto count = static_cast<double>(kind.count());
    size.attention += count * kind.attention;
    size.dense_mlp += count * kind.dense_mlp;
    size.other += count * kind.other;
    size.mlp_width += matrix_size(kind.count(), kind.mlp_width);
    if (kind.has_experts) size.expert_layers += kind.count();
  }
  const int64_t expert_dim = trunk.expert_dim > 0 ? trunk.expert_dim : trunk.hidden_dim;
  size.routed_experts = mlp_matrices(trunk) * matrix_size(size.expert_layers, expert_dim) *
                        matrix_size(trunk.experts, trunk.expert_width);
  size.mlp_width += matrix_size(size.expert_layers * trunk.experts_per_token, trunk.expert_width);
  size.mlp_width /= static_cast<double>(layers.size());
  size.active = table + size.attention + size.dense_mlp + size.other;
  if (size.expert_layers == 0) return size;

  size.experts = trunk.experts;
  size.experts_per_token = trunk.experts_per_token;
  size.expert_width = trunk.expert_width;
  size.active += size.routed_experts / static_cast<double>(size.experts) *
                 static_cast<double>(size.experts_per_token);
  return size;
}

std::vector<LayerGroup> groups_of_layers(const std::vector<ModelLayer>& layers) {
  std::vector<LayerGroup> groups;
  for (const ModelLayer& layer : layers) {
    if (!layer.attention) continue;
    auto group = std::ranges::find_if(
        groups, [&](const LayerGroup& known) { return is_in_group(*layer.attention, known); });
    if (group == groups.end()) group = groups.insert(group, *layer.attention);
    ++group->count;
  }
  std::ranges::stable_sort(groups, std::greater(), &LayerGroup::count);
  return groups;
}

}  // namespace

void summarize(const Architecture& architecture, Model& model) {
  model.groups = groups_of_layers(architecture.layers);
  const LayerGroup& largest = model.groups.front();
  model.heads = largest.heads;
  model.kv_heads = largest.kv_heads;
  model.head_dim = largest.head_dim;
  model.value_dim = largest.value_dim;
  model.latent_dim = largest.latent_dim;
  model.rotary_dim = largest.rotary_dim;

  model.layers = std::ssize(architecture.layers);
  model.other_layers = model.layers;
  model.window = 0;
  model.sliding_layers = 0;
  model.chunk = 0;
  model.chunked_layers = 0;
  for (const LayerGroup& group : model.groups) {
    model.other_layers -= group.count;
    if (group.window > 0) {
      model.sliding_layers += group.count;
    } else if (group.chunk > 0) {
      model.chunked_layers += group.count;
    }
    if (model.window == 0) model.window = group.window;
    if (model.chunk == 0) model.chunk = group.chunk;
  }

  model.linear_layers = 0;
  model.linear_heads = 0;
  for (const ModelLayer& layer : architecture.layers) {
    if (!layer.recurrence) continue;
    if (!layer.attention) ++model.linear_layers;
    model.linear_heads = layer.recurrence->heads;
  }

  model.kinds = kinds_of_layers(architecture, model.groups);
  model.size.reset();
  if (architecture.trunk)
    model.size = size_of_layers(*architecture.trunk, architecture.layers, model.kinds);
}

}  // namespace ringbench
