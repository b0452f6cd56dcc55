#include "tool/cli/advice_options.hpp"

#include <numeric>

#include "tool/advise/attention/kernel_time.hpp"
#include "tool/advise/frameworks/frameworks.hpp"
#include "tool/advise/measured.hpp"
#include "tool/advise/search/layouts.hpp"
#include "tool/cli/drawn_lengths.hpp"
#include "tool/cli/job_options.hpp"
#include "tool/cli/model_options.hpp"
#include "tool/formats/configs/hardware_json.hpp"
#include "tool/formats/results/result_reader.hpp"
#include "tool/report/document/escape.hpp"

namespace ringbench {
namespace {

constexpr const char* kDefaultHardware = "h100-sxm";
constexpr Network kDefaultNetwork{.hop_us = 14, .gb_per_s = 24};  // It is a card of 200 Gb/s.
constexpr double kDefaultEfficiency = 0.8;

const Framework* parse_framework(const std::string& word) {
  std::vector<std::string> known;
  for (const Framework* framework : frameworks()) {
    const std::string name = canonical(word);
    if (name == canonical(framework->name) || (!name.empty() && name == framework->alias))
      return framework;
    known.emplace_back(framework->name);
  }
  refuse_name("framework", word, known);
}

// The steps of read() depend on those before them, and their order is that of the assumptions and
// warnings that the user sees.
class AdviceRequestReader {
 public:
  AdviceRequestReader(const Options& options, ParsedAdviceRequest& parsed)
      : options_(options), parsed_(parsed), request_(parsed.request) {}

  void read() {
    read_framework_and_phase();
    read_results();
    read_model();
    read_inputs();
    read_job_options(options_, parsed_);
    read_hardware();
    read_memory();
    if (request_.hardware) read_links();
    if (options_.has("attention-tflops")) rescale_profile();
    if (results_) check_results_against_hardware();
    if (!request_.measured.empty()) pass_on_warnings(results_->context.warnings);
    request_.min_efficiency = kDefaultEfficiency;
    if (const auto word = options_.word("min-efficiency"))
      request_.min_efficiency = parse_share("min-efficiency", *word);
  }

 private:
  void assume(std::string what) { parsed_.assumptions.push_back(std::move(what)); }
  void warn(std::string what) { parsed_.warnings.push_back(std::move(what)); }

  // A profile and results from one machine carry the same warnings, and each is shown only once.
  void pass_on_warnings(const std::vector<std::string>& warnings) {
    for (const std::string& warning : warnings) {
      const std::string shown = printable(warning);
      if (std::ranges::count(parsed_.warnings, shown) == 0) warn(shown);
    }
  }

  void read_framework_and_phase() {
    if (const auto word = options_.word("framework")) request_.framework = parse_framework(*word);
    const Framework* framework = request_.framework;
    if (const auto word = options_.word("phase")) {
      request_.phase = parse_name<ModelPhase>("phase", *word);
    } else if (framework != nullptr && framework->serves) {
      request_.phase = ModelPhase::decode;
      assume(text("decode, since {} does not train (--phase)", framework->name));
    }
    if (framework == nullptr || supports_phase(*framework, request_.phase)) return;
    std::vector<std::string_view> supported;
    for (const ModelPhase phase : {ModelPhase::train, ModelPhase::prefill, ModelPhase::decode}) {
      if (supports_phase(*framework, phase)) supported.push_back(name_of(phase));
    }
    refuse("--framework {} does not {}; use --phase {}", framework->name, name_of(request_.phase),
           join(supported, ", ", " or "));
  }

  void read_results() {
    const auto path = options_.word("results");
    if (!path) return;
    results_ = read_report(*path);
    request_.measured = usable_measurements(results_->results);
  }

  // A measured case has the heads of one GPU, which are only its share of the model's.
  LayerGroup heads_of_results() const {
    const Case& c = request_.measured.front().job.c;
    const int64_t tensor_parallel = options_.count("tensor-parallel", kMaxHeads).value_or(1);
    return {.heads = c.heads * tensor_parallel,
            .kv_heads = c.kv_heads * tensor_parallel,
            .head_dim = c.head_dim,
            .value_dim = c.value_dim};
  }

  void read_model() {
    const bool shape_is_given = options_.has("model") || options_.has("heads") ||
                                options_.has("kv-heads") || options_.has("head-dim");
    const bool from_results = !shape_is_given && !request_.measured.empty();
    LayerGroup fallback{.heads = 8, .kv_heads = 8, .head_dim = 128, .value_dim = 128};
    if (from_results) fallback = heads_of_results();
    const ModelConfig config = model_for_advice(options_, request_.phase, fallback);
    const Model& model = config.model;
    request_.model = model;

    if (!shape_is_given) {
      std::string shape = text("{} and {} of {}", counted(model.heads, "head"),
                               counted(model.kv_heads, "KV head"), model.head_dim);
      if (from_results) shape += ", as in the results";
      assume(shape + " (--model)");
    }
    request_.layers_are_known = options_.has("model") || options_.has("layers");
    if (!model.causal && request_.phase == ModelPhase::decode)
      refuse("{} is not causal, so it does not decode; use --phase prefill", quote(model.name));
    if (!request_.layers_are_known) assume("memory for one layer (--layers)");
    for (const std::string& note : config.notes) assume(note);
  }

  void read_inputs() {
    request_.dtype = options_.name<DType>("dtype").value_or(DType::bf16);
    require_dtype_of_queries(request_.dtype);
    request_.mask =
        options_.name<Mask>("mask").value_or(request_.model.causal ? Mask::causal : Mask::none);
    if (is_padded(request_.mask))
      refuse("advise costs the longest sequence, so --mask is causal or none");
    if (options_.has("documents") && request_.phase == ModelPhase::decode)
      refuse("--documents packs a sequence for training or prefill; for decode, use --batch");
    const bool gives_blocks = options_.has("block-causal") && !options_.is_none("block-causal");
    if (gives_blocks && request_.phase == ModelPhase::decode) {
      refuse(
          "decode's one new token sees the whole cache under any --block-causal; for a block of "
          "them, use --phase prefill with --documents and --query-documents");
    }
    if (options_.on("latent") && request_.phase == ModelPhase::train) {
      refuse(
          "--latent is the absorbed form for inference, and such models train with expanded heads; "
          "use --phase prefill or decode");
    }
  }

  // With results and no --hardware, the profile is that of the measured GPU, or there is none. The
  // default would rank the measurements against predictions for an unrelated machine.
  void read_hardware() {
    if (const auto name = options_.word("hardware")) {
      request_.hardware = load_hardware(*name);
    } else if (request_.measured.empty()) {
      request_.hardware = load_hardware(kDefaultHardware);
      assume(text("{} GPUs (--hardware)", kDefaultHardware));
    } else if (request_.measured.front().placement.device == DeviceKind::cuda) {
      request_.hardware = built_in_hardware_for(measured_device());
      if (request_.hardware)
        assume(text("{} GPUs, as in the results (--hardware)", request_.hardware->profile.name));
    }
    if (!request_.hardware) return;
    if (!request_.hardware->assumed.empty()) assume(request_.hardware->assumed);
    pass_on_warnings(request_.hardware->warnings);
  }

  // Returns the name of the CPU or GPU that the results are from, or nothing if they do not say.
  std::string measured_device() const {
    const Context& context = results_->context;
    if (request_.measured.front().placement.device == DeviceKind::cpu) return context.cpu;
    if (context.devices.empty()) return "";
    return context.devices.front().name;
  }

  // If there is no profile, there are results.
  void read_memory() {
    if (request_.hardware) {
      request_.memory_bytes = static_cast<double>(request_.hardware->profile.memory_bytes);
    } else if (!results_->context.devices.empty()) {
      request_.memory_bytes = static_cast<double>(results_->context.devices.front().memory_bytes);
    }
    if (const auto word = options_.word("memory")) {
      request_.memory_bytes = parse_bytes("memory", *word);
      if (request_.memory_bytes < 1) refuse("--memory must be more than 0");
    }
    if (const auto word = options_.word("reserved-memory"))
      request_.reserved_bytes = parse_bytes("reserved-memory", *word);
    if (request_.memory_bytes == 0)
      assume("a GPU's memory is not known, so no fit is judged (--memory)");
    if (request_.memory_bytes > 0 &&
        request_.reserved_bytes.value_or(0) >= request_.memory_limit()) {
      refuse("--reserved-memory {} leaves nothing of a GPU's {}; see --memory",
             bytes_text(*request_.reserved_bytes), bytes_text(request_.memory_limit()));
    }
  }

  void read_links() {
    const Profile& profile = request_.hardware->profile;
    request_.gpus_per_node = options_.count("gpus-per-node", INT32_MAX).value_or(profile.ranks);
    if (profile.placement.oversubscribed)
      warn("the profile's ranks shared a device, so its links say little about real ones");
  }

  void rescale_profile() {
    const double tflops = *options_.real("attention-tflops", 1e-6, 1e6);
    if (!request_.hardware) refuse("--attention-tflops rescales a profile; give --hardware");
    set_attention_tflops(*request_.hardware, request_.phase, tflops);
  }

  // Results from another kind of device are dropped. Those from another model of GPU are kept.
  void check_results_against_hardware() {
    if (request_.measured.empty()) {
      warn("--results holds no timed case whose ranks had devices of their own");
      return;
    }
    if (!request_.hardware) return;
    const Hardware& hardware = *request_.hardware;
    const DeviceKind kind = request_.measured.front().placement.device;
    if (kind != hardware.profile.placement.device) {
      const char* measured_on = kind == DeviceKind::cpu ? "a CPU" : "GPUs";
      warn(text("--results is not used: it was measured on {}, which says nothing about {}",
                measured_on, quote(hardware.profile.name)));
      request_.measured.clear();
      return;
    }
    const std::string device = measured_device();
    if (!device.empty() && !hardware.device_names.empty() && !describes(hardware, device)) {
      warn(text("--results was measured on {}, and the other times are for {}", quote(device),
                quote(hardware.profile.name)));
    }
  }

  const Options& options_;
  ParsedAdviceRequest& parsed_;
  AdviceRequest& request_;
  std::optional<Report> results_;
};

void require_gpus_for_given_sizes(ParsedAdviceRequest& parsed) {
  const AdviceRequest& request = parsed.request;
  std::vector<std::string> flags;
  if (request.tensor_parallel)
    flags.push_back(text("--tensor-parallel {}", *request.tensor_parallel));
  if (request.pipeline_parallel)
    flags.push_back(text("--pipeline-parallel {}", *request.pipeline_parallel));
  if (request.sequence_parallel)
    flags.push_back(text("--sequence-parallel {}", *request.sequence_parallel));
  const std::string given = join(flags, " with ");
  const int64_t group = gpus_of_given_sizes(request);
  if (group > request.gpus) refuse("{} is more than the {}", given, counted(request.gpus, "GPU"));
  if (request.gpus % group != 0)
    parsed.warnings.push_back(text("{} leaves {} of the GPUs idle", given, request.gpus % group));
}

// The request has hardware.
void assume_links(ParsedAdviceRequest& parsed) {
  const AdviceRequest& request = parsed.request;
  Hardware& hardware = *parsed.request.hardware;
  const bool uses_node_links = request.gpus > 1 && request.gpus_per_node > 1;
  if (uses_node_links && hardware.ring_rate_assumed)
    parsed.assumptions.emplace_back(
        "a ring's sends are as fast as an all-reduce (doctor measures them)");
  if (uses_node_links && hardware.node_links_assumed) {
    parsed.assumptions.emplace_back(
        "links within a node are no faster than those that the profile measured across nodes "
        "(run doctor again, with several ranks on its first host)");
  }
  if (hardware.network) return;
  hardware.network = kDefaultNetwork;
  if (request.gpus > request.gpus_per_node && !hardware.profile.links.empty()) {
    parsed.assumptions.push_back(text("nodes of {}, joined by 200 Gb/s for each (--gpus-per-node)",
                                      counted(request.gpus_per_node, "rank")));
  }
}

std::vector<int64_t> documents_of_length(const Options& options, int64_t length) {
  std::vector<int64_t> documents = document_lengths(options, Case{}.seed, length);
  const int64_t total = std::accumulate(documents.begin(), documents.end(), int64_t{0});
  if (!documents.empty() && total != length) {
    refuse("--documents has {} tokens, but the length is {}; give random:N for any length",
           grouped(total), grouped(length));
  }
  return documents;
}

void require_queries_within_documents(const AdviceRequest& request) {
  if (request.options.query_documents.empty()) return;
  if (request.documents.empty())
    refuse(
        "--query-documents gives the queries of each of --documents; add that flag, as in "
        "--documents random:1");
  const Case c{.seq_len = request.length,
               .query_len = new_tokens(request),
               .head_dim = 1,
               .value_dim = 1,
               .documents = request.documents,
               .query_documents = request.options.query_documents};
  if (const auto reason = why_invalid(c)) refuse("{}", *reason);
}

}  // namespace

ParsedAdviceRequest parse_advice_request(const Options& options) {
  ParsedAdviceRequest parsed;
  AdviceRequestReader(options, parsed).read();
  return parsed;
}

ParsedAdviceRequest with_gpus_and_length(ParsedAdviceRequest parsed, const Options& options,
                                         int64_t gpus, int64_t length) {
  AdviceRequest& request = parsed.request;
  request.gpus = gpus;
  request.length = length;
  request.documents = documents_of_length(options, length);
  require_queries_within_documents(request);
  require_gpus_for_given_sizes(parsed);
  if (request.hardware) assume_links(parsed);
  if (const auto reason = why_framework_cannot_run(request)) refuse("{}", *reason);
  return parsed;
}

}  // namespace ringbench
