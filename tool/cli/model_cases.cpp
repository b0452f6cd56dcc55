#include "tool/cli/model_cases.hpp"

#include <cmath>

#include "kernels/attention.hpp"
#include "tool/base/lists.hpp"
#include "tool/check/reading/dense_mask.hpp"
#include "tool/cli/model_layer_words.hpp"
#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

// The flags fill in only what the file leaves open. For a run they may be lists.
ModelFlags model_flags_of_run(const Options& options) {
  const auto first = [&](std::string_view flag) -> std::optional<int64_t> {
    const std::vector<FieldValue> values = options.field_values(*find_case_field(flag));
    if (values.empty()) return {};
    return std::get<int64_t>(values.front());
  };
  return {.heads = first("heads"),
          .kv_heads = first("kv-heads"),
          .head_dim = first("head-dim"),
          .value_dim = first("value-dim"),
          .window = first("window"),
          .chunk = first("chunk")};
}

bool caches_values_in_keys(const LayerGroup& shape) {
  return shape.latent_dim > 0 || shape.keys_are_values;
}

}  // namespace

ModelCases::ModelCases(Options options, const std::optional<InputFile>& file)
    : options_(std::move(options)),
      model_(
          load_model_attention(std::string(options_.view("model")), model_flags_of_run(options_))),
      has_several_kinds_(model_.kinds.size() > 1) {
  if (options_.has("model-layer")) keep_named_kinds();
  if (!file) return;
  file_ = {.values = file->provides(TensorId::v),
           .value_dim = file->value_dim().has_value(),
           .sinks = file->has(TensorId::sinks),
           .dense_mask = !dense_masks_in(file->tensors()).empty()};
  keep_kinds_with_shapes_of(*file);
}

std::vector<LayersCase> ModelCases::cases_for(const std::vector<Case>& plain_cases) const {
  std::vector<LayersCase> cases;
  for (const Case& plain : plain_cases)
    std::ranges::move(cases_of_kinds(plain), std::back_inserter(cases));
  std::ranges::stable_sort(cases, {}, &LayersCase::kind);
  return cases;
}

std::vector<LayersCase> ModelCases::cases_of_kinds(const Case& plain) const {
  std::vector<Case> exact;
  exact.reserve(model_.kinds.size());
  for (const AttentionKind& kind : model_.kinds) exact.push_back(with_kind(plain, kind));

  std::vector<LayersCase> cases;
  for (size_t i = 0; i < exact.size(); ++i) {
    // A function need not take a window that hides nothing, and a file's tensors cannot show one.
    // Any other run keeps it, so that a sweep has every length of every kind.
    Case c = without_idle_edges(exact[i]);
    const bool stands_for_another = file_ && std::ranges::count(exact, c) > 0;
    if (!options_.has("impl") && !stands_for_another) c = exact[i];
    auto same = std::ranges::find(cases, c, &LayersCase::c);
    if (same == cases.end()) same = cases.insert(same, {.c = c, .kind = i});
    if (c == exact[i] && c != exact[same->kind]) same->kind = i;
    std::ranges::copy(model_.kinds[i].layers, std::back_inserter(same->layers));
    std::ranges::sort(same->layers);
  }
  return cases;
}

Case ModelCases::with_kind(Case c, const AttentionKind& kind) const {
  const LayerGroup& shape = kind.shape;
  if (would_read_latent_cache(c, shape) && !why_not_latent(c, shape)) c.latent = true;
  bring_heads(c, c.latent ? absorbed_shape(shape) : shape);
  bring_mask(c, shape);
  bring_scores(c, kind);
  if (model_.has_fp8_cache && fits_fp8_cache(c, shape)) c.kv_dtype = DType::fp8;
  return c;
}

// Without a flag, a file shows it by having no values.
bool ModelCases::would_read_latent_cache(const Case& c, const LayerGroup& shape) const {
  if (options_.has("latent") || !caches_values_in_keys(shape)) return false;
  if (file_) return !file_->values;
  if (c.backward || options_.on("layer") || !model_.causal) return false;
  return decodes(c) || (is_baseline(c) && c.query_len == 1);
}

// A flag that does not fit the absorbed heads is taken to describe the expanded ones.
std::optional<std::string> ModelCases::why_not_latent(const Case& c,
                                                      const LayerGroup& shape) const {
  const LayerGroup latent = absorbed_shape(shape);
  if (latent.head_dim > kMaxHeadDim || latent.value_dim > kMaxValueDim) {
    return text("its dims of {} and {} pass the limits of {} and {}", latent.head_dim,
                latent.value_dim, kMaxHeadDim, kMaxValueDim);
  }
  if (file_) {
    if (c.head_dim == latent.head_dim && c.kv_heads == latent.kv_heads) return {};
    return "the tensors have the expanded heads";
  }
  if (c.packing != Packing::separate) return "--packing needs a V";
  for (const auto& [flag, given, own] : {std::tuple("kv-heads", c.kv_heads, latent.kv_heads),
                                         std::tuple("head-dim", c.head_dim, latent.head_dim),
                                         std::tuple("value-dim", c.value_dim, latent.value_dim)}) {
    if (options_.has(flag) && given != own)
      return text("--{} differs from the latent form's {}; add --latent to keep that form", flag,
                  own);
  }
  return {};
}

// KV heads that equal the heads follow --heads, and a value dim that equals the head dim follows
// --head-dim.
void ModelCases::bring_heads(Case& c, const LayerGroup& shape) const {
  if (!file_) {
    if (!options_.has("heads")) c.heads = shape.heads;
    if (!options_.has("head-dim")) c.head_dim = shape.head_dim;
    const bool kv_heads_follow = shape.kv_heads == shape.heads && !c.latent;
    if (!options_.has("kv-heads")) c.kv_heads = kv_heads_follow ? c.heads : shape.kv_heads;
  }
  if (options_.has("value-dim") || (file_ && file_->value_dim)) return;
  c.value_dim = shape.value_dim;
  if (shape.value_dim == shape.head_dim && options_.has("head-dim"))
    c.value_dim = std::min(c.head_dim, kMaxValueDim);
  if (c.latent) c.value_dim = std::min(c.value_dim, c.head_dim);
}

void ModelCases::bring_mask(Case& c, const LayerGroup& shape) const {
  if (!options_.has("mask") && !model_.causal)
    c.mask = is_padded(c.mask) ? Mask::padding : Mask::none;
  if (!options_.has("window") && !options_.has("window-size")) c.edges.window = shape.window;
  if (!options_.has("chunk")) c.edges.chunk = shape.chunk;
  if (!options_.has("block-causal")) c.edges.block_causal = shape.block_causal;
}

// Sinks are learned, so none are made up beside the tensors of a file.
void ModelCases::bring_scores(Case& c, const AttentionKind& kind) const {
  if (!options_.has("scale")) c.scale = scale_of(c, kind.shape);
  if (!options_.has("softcap")) c.softcap = model_.scores.softcap;
  if (!options_.has("alibi")) c.alibi = model_.scores.alibi;
  if (!options_.has("sinks")) c.sinks = kind.sinks && (!file_ || file_->sinks);
}

// Absorbed heads have the same scores as expanded ones, and so the same scale.
double ModelCases::scale_of(const Case& c, const LayerGroup& shape) const {
  const bool is_absorbed = shape.latent_dim > 0 && (c.latent || file_);
  const int64_t head_dim = is_absorbed ? shape.head_dim : c.head_dim;
  return model_.scores.scale.value_or(1 / std::sqrt(head_dim)) * model_.scores.scale_factor;
}

// Expanded keys are not the cache's. A function gets a cache only to decode.
bool ModelCases::fits_fp8_cache(const Case& c, const LayerGroup& shape) const {
  if (file_ || options_.has("kv-dtype") || !model_.causal) return false;
  if (c.backward || c.packing == Packing::qkvpacked || options_.on("layer")) return false;
  if (shape.latent_dim > 0) return c.latent;
  return !options_.has("impl") || decodes(c);
}

// Takes away the model's window or chunk if it hides nothing.
Case ModelCases::without_idle_edges(Case c) const {
  const int64_t longest = std::max(c.seq_len, c.query_len);
  if (!options_.has("window") && c.edges.window >= longest) c.edges.window = 0;
  if (!options_.has("chunk") && c.edges.chunk >= longest) c.edges.chunk = 0;
  return c;
}

void ModelCases::add_notes_on_kind(const Case& plain, const AttentionKind& kind,
                                   std::vector<std::string>& notes) const {
  if (would_read_latent_cache(plain, kind.shape)) {
    if (const auto reason = why_not_latent(plain, kind.shape))
      add_once(notes, text("decode leaves out the model's latent attention, since {}", *reason));
  }
  const Case c = with_kind(plain, kind);
  const MaskEdges tested = without_idle_edges(c).edges;
  const auto note_if_idle = [&](std::string_view what, int64_t MaskEdges::* edge) {
    if (tested.*edge == c.edges.*edge) return;
    add_once(notes, text("the model's {} hides nothing in up to {} tokens, so only a longer "
                         "sequence tests it",
                         what, grouped(c.edges.*edge)));
  };
  note_if_idle("window", &MaskEdges::window);
  note_if_idle("chunk", &MaskEdges::chunk);
  if (kind.sinks && !c.sinks && !options_.has("sinks"))
    add_once(notes, std::string("the model has sinks, but the tensors have none"));
}

std::vector<std::string> ModelCases::notes(const std::vector<Case>& plain_cases) const {
  std::vector<std::string> notes;
  if (has_several_kinds_) notes = notes_on_layers(cases_for(plain_cases));
  for (const Case& plain : plain_cases) {
    for (const AttentionKind& kind : model_.kinds) add_notes_on_kind(plain, kind, notes);
  }
  if (model_.scores.divides_by_layer && !options_.has("scale"))
    notes.emplace_back(
        "each layer has its own scale, and this is layer 0's; --model-layer N gives layer N's");
  notes.insert(notes.end(), model_.notes.begin(), model_.notes.end());
  return notes;
}

}  // namespace ringbench
