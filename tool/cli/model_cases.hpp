// Gives cases what --model brings: the heads, mask and scale of each kind of attention layer, its
// latent attention and its fp8 cache (docs/models.md). A flag that is given holds in every case.
#pragma once

#include "tool/cli/options.hpp"
#include "tool/formats/configs/model_kinds.hpp"
#include "tool/verify/input_file.hpp"

namespace ringbench {

// A case, and the model's layers that it stands for, in order.
struct LayersCase {
  Case c;
  std::vector<int64_t> layers;
  size_t kind = 0;  // If several kinds share the case, this is the one whose mask it has.
};

class ModelCases {
 public:
  // This opens --model, and keeps the kinds that --model-layer names. If the tensors come from a
  // file, it keeps those that have its shapes, whole or on one GPU under tensor parallelism.
  ModelCases(Options options, const std::optional<InputFile>& file);

  int64_t kinds() const { return std::ssize(model_.kinds); }
  void keep_first_kind() { model_.kinds.resize(1); }

  // Makes a case for each kind from each that the flags alone give, with those of one kind side by
  // side. Kinds that come to the same case share one.
  std::vector<LayersCase> cases_for(const std::vector<Case>& plain_cases) const;

  // For `check`, whose tensors are of one layer. This keeps the kinds that agree best with the
  // flags and the capture, and refuses to choose between kinds that have different masks.
  void keep_kind_of_tensors(const Case& plain);

  // What the user should know of the model, and of the cases that it makes of these.
  std::vector<std::string> notes(const std::vector<Case>& plain_cases) const;

 private:
  // This is what a file of tensors decides, beside their shapes.
  struct FileHolds {
    bool values = false;
    bool value_dim = false;
    bool sinks = false;
    bool dense_mask = false;
  };

  void keep_named_kinds();
  void keep_kinds_with_shapes_of(const InputFile& file);

  std::vector<LayersCase> cases_of_kinds(const Case& plain) const;
  Case with_kind(Case c, const AttentionKind& kind) const;
  void bring_heads(Case& c, const LayerGroup& shape) const;
  void bring_mask(Case& c, const LayerGroup& shape) const;
  void bring_scores(Case& c, const AttentionKind& kind) const;
  bool fits_fp8_cache(const Case& c, const LayerGroup& shape) const;
  bool would_read_latent_cache(const Case& c, const LayerGroup& shape) const;
  std::optional<std::string> why_not_latent(const Case& c, const LayerGroup& shape) const;
  double scale_of(const Case& c, const LayerGroup& shape) const;
  Case without_idle_edges(Case c) const;
  std::vector<std::string> departures(const Case& c, const AttentionKind& kind) const;

  void add_notes_on_kind(const Case& plain, const AttentionKind& kind,
                         std::vector<std::string>& notes) const;

  Options options_;
  ModelAttention model_;
  bool has_several_kinds_ = false;  // It is of the whole model, before any kind is left out.
  std::optional<FileHolds> file_;
};

}  // namespace ringbench
