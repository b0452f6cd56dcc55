#include "tool/cli/advice_options.hpp"

#include "tool/advise/frameworks.hpp"
#include "tool/advise/measured.hpp"
#include "tool/cli/model_options.hpp"
#include "tool/formats/configs/hardware_json.hpp"
#include "tool/formats/results/result_reader.hpp"
#include "tool/report/document/escape.hpp"

namespace ringbench {
namespace {

constexpr const char* kUsualHardware = "h100-sxm";
constexpr Network kUsualNetwork{14, 24};
constexpr double kUsualEfficiency = 0.8;

const Framework* parse_framework(const std::string& word) {
  std::vector<std::string> known;
  for (const Framework& framework : frameworks()) {
    if (canonical(word) == canonical(framework.name) || canonical(word) == framework.alias)
      return &framework;
    known.emplace_back(framework.name);
  }
  refuse_name("framework", word, known);
}

class Asker {
 public:
  Asker(const Options& options, Asked& asked)
      : options_(options), asked_(asked), q_(asked.request) {}

  void read() {
    read_phase();
    read_results();
    read_model();
    read_tensor_parallel();
    read_hardware();
    read_memory();
    if (q_.hardware) read_links();
    if (options_.has("attention-tflops")) rescale();
    if (results_) keep_usable_results();
    if (!q_.measured.empty()) repeat_warnings(results_->context.warnings);
    q_.recompute = options_.on("recompute");
    q_.min_efficiency = options_.has("min-efficiency")
                            ? parse_share("min-efficiency", *options_.word("min-efficiency"))
                            : kUsualEfficiency;
  }

 private:
  void assume(std::string what) { asked_.assumptions.push_back(std::move(what)); }
  void warn(std::string what) { asked_.warnings.push_back(std::move(what)); }

  // A profile and results from one machine have the same ones.
  void repeat_warnings(const std::vector<std::string>& warnings) {
    for (const std::string& warning : warnings) {
      const std::string shown = printable(warning);
      if (std::ranges::count(asked_.warnings, shown) == 0) warn(shown);
    }
  }

  void read_phase() {
    if (const auto word = options_.word("framework")) q_.framework = parse_framework(*word);
    const bool serves = q_.framework != nullptr && q_.framework->serves;
    q_.phase = parse_name<ModelPhase>("phase",
                                      options_.word("phase").value_or(serves ? "decode" : "train"));
    if (serves && !options_.has("phase"))
      assume(text("decode, since {} does not train (--phase)", q_.framework->name));
    if (q_.framework != nullptr && q_.phase == (serves ? ModelPhase::train : ModelPhase::decode)) {
      refuse("--framework {} does not {}; use --phase {}", q_.framework->name, name_of(q_.phase),
             serves ? "prefill or decode" : "train or prefill");
    }
  }

  void read_results() {
    const auto path = options_.word("results");
    if (!path) return;
    protect_input(options_, "results", *path);
    results_ = read_report(*path);
    q_.measured = trustworthy(results_->results);
  }

  void read_model() {
    const bool shaped = std::ranges::any_of(std::array{"model", "heads", "kv-heads", "head-dim"},
                                            [&](const char* flag) { return options_.has(flag); });
    Model usual{.heads = 8, .kv_heads = 8, .head_dim = 128, .value_dim = 128, .layers = 1};
    const bool from_results = !shaped && !q_.measured.empty();
    if (from_results) {
      const Case& c = q_.measured.front().job.c;
      const int64_t groups = options_.count("tensor-parallel", kMaxHeads).value_or(1);
      usual = {"", c.heads * groups, c.kv_heads * groups, c.head_dim, c.value_dim, 1};
    }
    ModelConfig config = model_for_advice(options_, usual);
    const Model& m = q_.model = config.model;
    if (!options_.has("model") && !shaped) {
      assume(text("{} and {} of {}{} (--model)", counted(m.heads, "head"),
                  counted(m.kv_heads, "KV head"), m.head_dim,
                  from_results ? ", as in the results" : ""));
    }
    if (!options_.has("model") && !options_.has("layers"))
      assume("memory for one layer (--layers)");
    for (const std::string& note : config.head_notes) assume(note);
    for (const std::string& note : config.layer_notes) assume(note);
    q_.batch = options_.count("batch", kMaxBatch).value_or(1);
    q_.dtype = options_.name<DType>("dtype").value_or(DType::bf16);
    q_.mask = options_.name<Mask>("mask").value_or(Mask::causal);
    if (is_padded(q_.mask))
      refuse("advise costs the longest sequence, so --mask is causal or none");
    if (q_.dtype == DType::fp32) assume("fp32 is computed as fast as bf16 (--attention-tflops)");
  }

  // A KV head may be copied to several GPUs, but not split between them.
  void read_tensor_parallel() {
    const int64_t size = q_.tensor_parallel =
        options_.count("tensor-parallel", kMaxHeads).value_or(1);
    const Model& m = q_.model;
    std::vector<int64_t> sizes;
    for (int64_t n = 1; n <= m.heads; ++n) {
      if (m.heads % n == 0 && (m.kv_heads % n == 0 || n % m.kv_heads == 0)) sizes.push_back(n);
    }
    if (size > q_.gpus)
      refuse("--tensor-parallel {} is more than the {}", size, counted(q_.gpus, "GPU"));
    if (!std::ranges::binary_search(sizes, size)) {
      refuse("--tensor-parallel {} does not divide {} and {}; use {}", size,
             counted(m.heads, "head"), counted(m.kv_heads, "KV head"), join(sizes, ", ", " or "));
    }
    if (q_.gpus % size != 0)
      warn(text("--tensor-parallel {} leaves {} of the GPUs idle", size, q_.gpus % size));
  }

  // Measurements are never set among predictions for some other machine that nobody asked about.
  void read_hardware() {
    if (const auto name = options_.word("hardware")) {
      protect_input(options_, "hardware", *name);
      q_.hardware = load_hardware(*name);
    } else if (q_.measured.empty()) {
      q_.hardware = load_hardware(kUsualHardware);
      assume(text("{} GPUs (--hardware)", kUsualHardware));
    } else if (q_.measured.front().placement.device == DeviceKind::cuda) {
      q_.hardware = built_in_hardware_for(measured_device());
      if (q_.hardware)
        assume(text("{} GPUs, as in the results (--hardware)", q_.hardware->profile.name));
    }
    if (q_.hardware && !q_.hardware->assumed.empty()) assume(q_.hardware->assumed);
    if (q_.hardware) repeat_warnings(q_.hardware->warnings);
  }

  // Empty if the results do not say.
  std::string measured_device() const {
    const Context& context = results_->context;
    if (q_.measured.front().placement.device == DeviceKind::cpu) return context.cpu;
    return context.devices.empty() ? "" : context.devices.front().name;
  }

  void read_memory() {
    if (q_.hardware) {
      q_.memory_bytes = static_cast<double>(q_.hardware->profile.memory_bytes);
    } else if (!results_->context.devices.empty()) {
      q_.memory_bytes = static_cast<double>(results_->context.devices.front().memory_bytes);
    }
    if (const auto word = options_.word("memory")) {
      q_.memory_bytes = parse_bytes("memory", *word);
      if (q_.memory_bytes < 1) refuse("--memory must be more than 0");
    }
    if (const auto word = options_.word("reserved-memory"))
      q_.reserved_bytes = parse_bytes("reserved-memory", *word);
    if (q_.memory_bytes == 0) assume("everything fits (--memory)");
    if (q_.memory_bytes > 0 && q_.reserved_bytes >= q_.memory_bytes) {
      refuse("--reserved-memory {} leaves nothing of a GPU's {}; see --memory",
             bytes_text(q_.reserved_bytes), bytes_text(q_.memory_bytes));
    }
  }

  void read_links() {
    const Profile& profile = q_.hardware->profile;
    q_.gpus_per_node = options_.count("gpus-per-node", INT32_MAX).value_or(profile.ranks);
    if (profile.placement.oversubscribed)
      warn("the profile's ranks shared a device, so its links say little about real ones");
    const bool uses_node_links = q_.gpus > 1 && q_.gpus_per_node > 1;
    if (uses_node_links && q_.hardware->ring_rate_assumed)
      assume("a ring's sends are as fast as an all-reduce (doctor measures them)");
    if (uses_node_links && q_.hardware->node_links_assumed) {
      assume(
          "links within a node are no faster than those that the profile measured across nodes "
          "(run doctor again, with several ranks on its first host)");
    }
    if (q_.hardware->network) return;
    q_.hardware->network = kUsualNetwork;
    if (q_.gpus > q_.gpus_per_node && !profile.links.empty()) {
      assume(text("nodes of {}, joined by 200 Gb/s for each (--gpus-per-node)",
                  counted(q_.gpus_per_node, "rank")));
    }
  }

  void rescale() {
    const double tflops = *options_.real("attention-tflops", 1e-6, 1e6);
    if (!q_.hardware) refuse("--attention-tflops rescales a profile; give --hardware");
    Profile& p = q_.hardware->profile;
    const double factor =
        tflops / (q_.phase == ModelPhase::train ? p.training_tflops : p.forward_tflops).value;
    for (double* rate : {&p.forward_tflops.value, &p.training_tflops.value, &p.decode_tflops})
      *rate *= factor;
    p.placement.kernel = text("your kernel at {:g} TFLOP/s", tflops);
  }

  void keep_usable_results() {
    if (q_.measured.empty())
      return warn("--results holds no timed case whose ranks had devices of their own");
    if (!q_.hardware) return;
    const DeviceKind device = q_.measured.front().placement.device;
    const std::string name = quote(q_.hardware->profile.name);
    if (device != q_.hardware->profile.placement.device) {
      warn(text("--results is not used: it was measured on {}, which is no advice about {}",
                device == DeviceKind::cpu ? "a CPU" : "GPUs", name));
      q_.measured.clear();
    } else if (!measured_device().empty() && !q_.hardware->device_names.empty() &&
               !describes(*q_.hardware, measured_device())) {
      warn(text("--results was measured on {}, and the other times are for {}",
                quote(measured_device()), name));
    }
  }

  const Options& options_;
  Asked& asked_;
  AdviceRequest& q_;
  std::optional<Report> results_;
};

}  // namespace

Asked advice_request_of(const Options& options, int64_t gpus, int64_t length) {
  Asked asked{{.gpus = gpus, .length = length}};
  Asker(options, asked).read();
  return asked;
}

}  // namespace ringbench
