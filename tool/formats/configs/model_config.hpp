// Reads a model from its Hugging Face config.json (docs/models.md).
#pragma once

#include <set>

#include "tool/problem/advice/architecture.hpp"
#include "tool/problem/case.hpp"

namespace ringbench {

constexpr size_t kMaxModelBytes = 16 << 20;  // A quantised model lists every tensor.
constexpr int64_t kMaxLayers = 4096;
constexpr int64_t kMaxModelDim = 4096;  // It holds for a head and for a latent vector.

// The values that flags give. The reader uses one only where the file leaves that value open.
struct ModelFlags {
  std::optional<int64_t> heads, kv_heads, head_dim, value_dim, layers, window, sliding_layers,
      chunk;
  // If either is true, a quantisation that cannot be read is passed over.
  bool gives_weights = false;
  bool trains = false;
};

struct ModelConfig {
  Model model;
  Architecture architecture;
  // Sentences for the user on what was assumed because the file does not say it, and on what the
  // file says that Model cannot describe.
  std::vector<std::string> notes;
  // The file lacks these keys of its heads, and a flag took the place of their default.
  std::set<std::string_view> keys_from_flags;
};

// Refuses a value that neither the text nor `flags` gives, naming the key and the flag, and a key
// that changes the model in a way that is not understood.
ModelConfig parse_model(std::string_view content, std::string_view what,
                        const ModelFlags& flags = {});

// Reads a file or a folder's config.json if there is one, and else the preset of that name.
ModelConfig load_model(const std::string& name_or_path, const ModelFlags& flags = {});

}  // namespace ringbench
