#include "tool/cli/job_options.hpp"

#include "tool/advise/frameworks/frameworks.hpp"
#include "tool/advise/search/layouts.hpp"
#include "tool/formats/configs/model_config.hpp"

namespace ringbench {
namespace {

constexpr int64_t kLargestGlobalBatch = 1 << 30;

void read_offload(const Options& options, JobOptions& job) {
  const std::string list = options.word("offload").value_or("none");
  if (canonical(list) == "none") return;
  for (const std::string& word : split(list, ',')) {
    switch (parse_name<Offload>("offload", word)) {
      case Offload::optimizer:
        job.offload_optimizer = true;
        break;
      case Offload::activations:
        job.offload_activations = true;
        break;
    }
  }
}

void read_training_options(const Options& options, const Framework* framework, JobOptions& job) {
  if (canonical(options.view("global-batch")) != "any")
    job.global_batch = options.count("global-batch", kLargestGlobalBatch).value_or(0);
  if (job.global_batch % job.batch != 0)
    refuse("--global-batch {} is not a multiple of --batch {}", job.global_batch, job.batch);
  job.finetune = options.name<Finetune>("finetune").value_or(job.finetune);
  if (framework != nullptr && job.finetune != Finetune::full)
    job.zero = framework->default_adapter_zero.value_or(job.zero);
  job.zero = static_cast<int>(options.count("zero", 3, /*least=*/0).value_or(job.zero));
  job.loss = options.name<Loss>("loss").value_or(job.loss);
  job.recompute = options.on("recompute");
  read_offload(options, job);
}

// A server keeps its cache in fp8 if the checkpoint says so.
DType kv_dtype_of_job(const Options& options, const AdviceRequest& request) {
  const std::optional<DType> given = options.name<DType>("kv-dtype");
  if (!given) return is_served(request) && request.model.has_fp8_cache ? DType::fp8 : request.dtype;
  if (*given != DType::fp8 && *given != request.dtype) {
    refuse("K and V are in the queries' dtype or in fp8; use --kv-dtype {} or fp8, not {}",
           name_of(request.dtype), name_of(*given));
  }
  if (*given == DType::fp8 && request.phase == ModelPhase::train)
    refuse(
        "--kv-dtype fp8 is a cache for inference, which has no gradients; use --phase prefill or "
        "decode");
  return *given;
}

void read_queries(const Options& options, AdviceRequest& request) {
  JobOptions& job = request.options;
  job.align = options.name<CausalAlign>("causal-align").value_or(job.align);
  job.query_documents = options.lengths("query-documents");
  if (request.phase == ModelPhase::decode && job.align == CausalAlign::top_left)
    refuse("--causal-align top-left would put decode's new token before its cache; leave it out");
  if (job.query_documents.empty()) return;
  if (request.phase == ModelPhase::decode)
    refuse(
        "--query-documents is prefill on a cached prefix, and decode has one query; use --phase "
        "prefill");
  if (request.model.size && (request.phase == ModelPhase::train || !request.model.causal)) {
    refuse(
        "--query-documents needs a cached prefix, which a --model has only if it is causal and in "
        "--phase prefill");
  }
}

// The other phase's flags are read too, so that a wrong value is refused, and are then left out.
void read_options_of_phase(const Options& options, ParsedAdviceRequest& parsed) {
  AdviceRequest& request = parsed.request;
  JobOptions training = request.options;
  JobOptions serving = request.options;
  read_training_options(options, request.framework, training);
  serving.weights = options.name<WeightFormat>("weights").value_or(request.model.weights);
  std::vector<std::string_view> unused = {"weights"};
  request.options = training;
  if (request.phase != ModelPhase::train) {
    unused = {"global-batch", "zero", "finetune", "loss", "recompute", "offload"};
    request.options = serving;
  }
  for (const std::string_view flag : unused) {
    if (!options.has(flag)) continue;
    parsed.warnings.push_back(
        text("--{} has no effect on --phase {}", flag, name_of(request.phase)));
  }
}

void read_parallel_sizes(const Options& options, AdviceRequest& request) {
  const Model& model = request.model;
  request.tensor_parallel = options.count("tensor-parallel", kMaxHeads);
  const std::vector<int64_t> sizes = tensor_parallel_sizes(model);
  if (!std::ranges::binary_search(sizes, request.tensor_parallel.value_or(1))) {
    refuse("--tensor-parallel {} does not divide {} and {}; use {}", *request.tensor_parallel,
           counted(model.heads, "head"), counted(model.kv_heads, "KV head"),
           join(sizes, ", ", " or "));
  }

  request.sequence_parallel = options.count("sequence-parallel", kMaxRanks);

  request.pipeline_parallel = options.count("pipeline-parallel", kMaxLayers);
  if (request.layers_are_known && request.pipeline_parallel.value_or(1) > model.layers) {
    refuse("--pipeline-parallel {} is more than the model's {}", *request.pipeline_parallel,
           counted(model.layers, "layer"));
  }

  request.expert_parallel = options.count("expert-parallel", INT32_MAX);
  if (request.expert_parallel.value_or(1) == 1) return;
  if (!model.size || model.size->experts == 0)
    refuse("--expert-parallel needs a --model that is a mixture of experts");
  if (model.size->experts % *request.expert_parallel != 0) {
    refuse("--expert-parallel {} does not divide the model's {}", *request.expert_parallel,
           counted(model.size->experts, "expert"));
  }
}

}  // namespace

void read_job_options(const Options& options, ParsedAdviceRequest& parsed) {
  AdviceRequest& request = parsed.request;
  JobOptions& job = request.options;
  job.batch = options.count("batch", kMaxBatch).value_or(1);
  job.kv_dtype = kv_dtype_of_job(options, request);
  read_queries(options, request);
  if (const Framework* framework = request.framework) {
    job.zero = framework->default_zero;
    job.loss = framework->default_loss;
    job.memory_utilization = framework->default_memory_utilization;
  }
  if (const auto word = options.word("memory-utilization")) {
    job.memory_utilization = parse_share("memory-utilization", *word);
    if (job.memory_utilization == 0) refuse("--memory-utilization must be more than 0");
  }
  read_options_of_phase(options, parsed);
  read_parallel_sizes(options, request);

  const bool trains_known_model = request.phase == ModelPhase::train && request.model.size;
  request.goal = trains_known_model ? Goal::throughput : Goal::latency;
  request.goal = options.name<Goal>("goal").value_or(request.goal);
  if (options.has("min-efficiency") && request.goal == Goal::throughput)
    parsed.warnings.emplace_back("--min-efficiency has an effect only with --goal latency");
}

}  // namespace ringbench
