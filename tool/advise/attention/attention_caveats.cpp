// This says where attention's times for a request are approximate, and what they leave out.
#include <algorithm>

#include "tool/advise/attention/candidate_cost.hpp"
#include "tool/advise/attention/model_kernels.hpp"
#include "tool/base/text.hpp"

namespace ringbench {
namespace {

template <class Predicate>
int64_t layers_where(const Model& model, Predicate matches) {
  int64_t layers = 0;
  for (const LayerGroup& group : model.groups) {
    if (matches(group)) layers += group.count;
  }
  return layers;
}

void add_caveats_of_layers(const AdviceRequest& request, std::vector<std::string>& caveats) {
  const Model& model = request.model;
  const int64_t sparse = layers_where(model, [](const auto& g) { return g.selected_keys > 0; });
  const int64_t compressed =
      layers_where(model, [](const auto& g) { return g.compress_ratio > 0; });
  const int64_t expanded = layers_where(
      model, [](const auto& g) { return g.latent_dim > 0 && g.selected_keys == 0 && !g.latent; });
  if (sparse > 0) {
    caveats.push_back(
        text("in {}, a query's selected keys are spread evenly over the ranks and run at a dense "
             "kernel's rate, which a sparse kernel may not reach",
             counted(sparse, "sparse layer")));
    caveats.emplace_back(
        "the indexer scores every key with all its heads on each tensor-parallel GPU; sorting the "
        "scores and training the indexer are left out");
  }
  if (compressed > 0) {
    caveats.push_back(
        text("in {}, a query sees its window and the whole sequence's compressed keys, and "
             "compressing them takes no time",
             counted(compressed, "compressed layer")));
  }
  if (expanded > 0 && request.phase != ModelPhase::decode)
    caveats.emplace_back("latent attention sends each head's expanded keys and values");
  if (model.chunk > 0 && request.phase == ModelPhase::decode)
    caveats.emplace_back("the new token is the last of its chunk, and so sees the most keys");
  if (model.linear_layers > 0) {
    caveats.push_back(
        text("attention's time leaves out {}, and the state that a split sequence passes from rank "
             "to rank in them",
             counted(model.linear_layers, "linear-attention layer")));
  }
}

}  // namespace

std::vector<std::string> attention_caveats(const AdviceRequest& request) {
  std::vector<std::string> caveats;
  if (request.hardware) {
    // A layer's kernel does not depend on the algorithm or the sizes.
    const Candidate one_rank{.algorithm = request.phase == ModelPhase::decode ? "tree" : "ring"};
    caveats = kernel_caveats(request, layer_cases(request, one_rank));
  }
  add_caveats_of_layers(request, caveats);
  const bool has_prefix = new_tokens(request) < request.length;
  if (request.options.align == CausalAlign::top_left && !has_prefix)
    caveats.emplace_back("top-left is the same mask as bottom-right, since every token is a query");
  if (request.documents.size() <= 1) return caveats;
  caveats.emplace_back("the documents' work is spread evenly over a ring's hops");
  caveats.emplace_back("a kernel wastes no work on tiles that cross a document's border");
  if (has_prefix) {
    caveats.emplace_back("every document's keys go all the way round a ring");
    return caveats;
  }
  caveats.emplace_back("a plain ring sends keys only as far as the longest document needs");
  if (std::ranges::any_of(request.model.groups, &LayerGroup::is_local)) {
    caveats.emplace_back(
        "under a window or chunks, zigzag's transfers are costed as if the documents had equal "
        "lengths");
  }
  return caveats;
}

}  // namespace ringbench
