#include "tool/advise/frameworks/transformers_trainer.hpp"

#include "tool/advise/frameworks/hugging_face.hpp"
#include "tool/advise/frameworks/rules.hpp"
#include "tool/base/text.hpp"

namespace ringbench {
namespace {

// Accelerate drops every layer's mask, and calls SDPA as causal.
Refusal why_not_torch_context_parallel(const AdviceRequest& request, const Candidate& candidate) {
  const Model& model = request.model;
  if (request.options.zero < 2) return "needs FSDP (--zero 2 or 3) with cp_size";
  // Its own way to combine the two imports a class that Transformers does not have.
  if (candidate.tensor_parallel > 1) return "cannot combine cp_size with tensor parallelism";
  if (candidate.expert_parallel > 1) return "cannot combine cp_size with expert parallelism";
  if (Refusal reason = why_runs_are_not_split(model)) return reason;
  if (has_window(model)) return "has no sliding window with cp_size";
  if (model.has_sinks || model.has_softcap) return "has no sinks or softcap with cp_size";
  if (model.linear_layers > 0) return "does not split linear attention with cp_size";
  if (!request.documents.empty()) return "has no packed documents with cp_size";
  return why_zigzag_is_uneven(request, candidate);
}

Refusal why_not_trainer_on_deepspeed(const AdviceRequest& request, const Candidate& candidate) {
  if (candidate.expert_parallel > 1)
    return "has expert parallelism only with --zero 3 and an unsplit sequence";
  return kDeepSpeed.why_not_candidate(request, candidate);
}

Refusal why_transformers_cannot_shard(const AdviceRequest& request, const Candidate& candidate) {
  const JobOptions& options = request.options;
  if (Refusal reason = why_no_tensor_parallel_plan(request, candidate, TransformersRelease::newest))
    return reason;
  if (options.offload_optimizer && candidate.data_parallel == 1)
    return "offloads the optimiser with tensor parallelism only if there are several replicas";
  if (!has_experts(request.model)) return {};

  // Tensor parallelism leaves the experts whole, so its GPUs have to take whole experts too.
  if (request.model.family.starts_with("llama4"))
    return "has no plan that divides this model's experts";
  if (options.finetune != Finetune::full) return "has no LoRA on experts that are divided";
  if (options.zero == 0 && candidate.expert_parallel > 1)
    return "has expert parallelism only with --zero 3 and an unsplit sequence";
  if (request.model.size->experts % (candidate.tensor_parallel * candidate.expert_parallel) != 0)
    return "needs the tensor-parallel size times the expert-parallel size to divide the experts";
  return {};
}

// The optimiser's state has the dtype of the weights that it is given. Accelerate's FSDP and
// DeepSpeed make their own fp32 copy, and PEFT makes its adapters in fp32.
DType dtype_to_load(const AdviceRequest& request, const Candidate& candidate) {
  if (request.options.finetune != Finetune::full || request.phase != ModelPhase::train)
    return request.dtype;
  switch (trainer_backend(request, candidate)) {
    case TrainerBackend::fsdp:
    case TrainerBackend::deepspeed:
      return request.dtype;
    case TrainerBackend::ddp:
    case TrainerBackend::transformers:
      return DType::fp32;
  }
  return request.dtype;
}

std::string transformers_distributed_config(const AdviceRequest& request,
                                            const Candidate& candidate) {
  PythonArguments sizes = {text("tp_size={}", candidate.tensor_parallel)};
  const std::string_view replicas = request.options.zero == 0 ? "dp_replicate_size" : "fsdp_size";
  sizes.push_back(text("{}={}", replicas, candidate.data_parallel));
  if (has_experts(request.model))
    sizes.push_back(text("ep_size={}", candidate.tensor_parallel * candidate.expert_parallel));
  if (request.dtype == DType::bf16) sizes.emplace_back("fsdp_mixed_precision=True");
  if (request.options.offload_optimizer) sizes.emplace_back("fsdp_cpu_offload=True");
  return python_call("distributed_config=dict", sizes);
}

}  // namespace

TrainerBackend trainer_backend(const AdviceRequest& request, const Candidate& candidate) {
  const int zero = request.options.zero;
  if (uses_ulysses(candidate)) return TrainerBackend::deepspeed;
  if (candidate.ranks > 1) return TrainerBackend::fsdp;
  if (zero == 1) return TrainerBackend::deepspeed;
  if (candidate.tensor_parallel > 1 || candidate.expert_parallel > 1) {
    // Transformers either shards the weights or replicates everything.
    return zero == 2 ? TrainerBackend::deepspeed : TrainerBackend::transformers;
  }
  return zero == 0 ? TrainerBackend::ddp : TrainerBackend::fsdp;
}

bool trainer_runs_on_deepspeed(const AdviceRequest& request, const Candidate& candidate) {
  return trainer_backend(request, candidate) == TrainerBackend::deepspeed;
}

Refusal why_not_trainer_request(const AdviceRequest& request) {
  if (Refusal reason = why_not_transformers_request(request)) return reason;
  if (request.options.finetune == Finetune::qlora && has_experts(request.model))
    return "does not quantise routed experts; use --finetune lora";
  return {};
}

Refusal why_not_script_request(const AdviceRequest& request) {
  if (Refusal reason = why_not_trainer_request(request)) return reason;
  const JobOptions& options = request.options;
  if (options.offload_activations && !options.recompute)
    return "offloads only the inputs of recomputed layers; add --recompute";
  if (options.loss == Loss::chunked && !has_liger_kernels(request.model))
    return "chunks the loss with Liger, which has no kernels for this model; use --loss full";
  if (request.mask != Mask::causal && options.finetune == Finetune::qlora)
    return "has settings for QLoRA only for causal language models; use --finetune lora";
  return {};
}

Refusal why_not_trainer(const AdviceRequest& request, const Candidate& candidate) {
  if (candidate.pipeline_parallel > 1) return "does not train in a pipeline";
  if (candidate.tensor_parallel > 1 && request.options.finetune == Finetune::qlora)
    return "has no tensor parallelism with QLoRA";
  if (Refusal reason = why_quantized_model_cannot_load(request)) return reason;
  switch (trainer_backend(request, candidate)) {
    case TrainerBackend::ddp:
      return {};
    case TrainerBackend::fsdp:
      if (candidate.ranks == 1) return {};
      return why_not_torch_context_parallel(request, candidate);
    case TrainerBackend::deepspeed:
      return why_not_trainer_on_deepspeed(request, candidate);
    case TrainerBackend::transformers:
      return why_transformers_cannot_shard(request, candidate);
  }
  return {};
}

std::string_view trainer_attention(const AdviceRequest& request, const Candidate& candidate) {
  if (candidate.ranks > 1 && !uses_ulysses(candidate)) return "sdpa";
  return attention_implementation(request, candidate);
}

// What Accelerate calls alltoall passes the keys round a ring.
std::string_view cp_comm_strategy(const Candidate& candidate) {
  return candidate.algorithm == "zigzag" ? "alltoall" : "allgather";
}

PythonArguments training_arguments(const AdviceRequest& request, const Candidate& candidate) {
  PythonArguments arguments = {text("per_device_train_batch_size={}", request.options.batch),
                               text("gradient_accumulation_steps={}", candidate.micro_batches)};
  const TrainerBackend backend = trainer_backend(request, candidate);
  // Otherwise FSDP keeps whole gradients on every GPU until the last batch of the step.
  const bool uses_fsdp = backend == TrainerBackend::fsdp || backend == TrainerBackend::transformers;
  if (uses_fsdp && candidate.micro_batches > 1) {
    arguments.emplace_back(
        R"(accelerator_config={"gradient_accumulation_kwargs": {"sync_each_batch": True}})");
  }
  arguments.emplace_back(request.dtype == DType::bf16 ? "bf16=True" : "bf16=False");
  if (request.dtype == DType::fp16) arguments.emplace_back("fp16=True");
  arguments.emplace_back(R"(optim="adamw_torch_fused")");
  // The Trainer refuses to save the optimiser of a model that was sharded as it was loaded.
  if (backend == TrainerBackend::transformers) arguments.emplace_back("save_only_model=True");
  return arguments;
}

PythonArguments checkpointing_arguments(const JobOptions& options) {
  if (!options.recompute) return {"activation_checkpointing=False"};
  if (!options.offload_activations) return {"activation_checkpointing=True"};
  return {"activation_checkpointing=True", R"(activation_checkpointing_kwargs={"offload": True})"};
}

// FSDP and DeepSpeed shard quantised weights only if they are stored as floats.
std::string bitsandbytes_config(DType dtype) {
  return python_call(
      "quantization_config=BitsAndBytesConfig",
      {"load_in_4bit=True", R"(bnb_4bit_quant_type="nf4")", "bnb_4bit_use_double_quant=True",
       text(R"(bnb_4bit_compute_dtype="{}")", torch_dtype_name(dtype)),
       text(R"(bnb_4bit_quant_storage="{}")", torch_dtype_name(dtype))});
}

PythonArguments loading_arguments(const AdviceRequest& request, const Candidate& candidate) {
  PythonArguments arguments = {
      text(R"(dtype="{}")", torch_dtype_name(dtype_to_load(request, candidate))),
      text(R"(attn_implementation="{}")", trainer_attention(request, candidate))};
  if (trainer_backend(request, candidate) == TrainerBackend::transformers)
    arguments.push_back(transformers_distributed_config(request, candidate));
  if (request.options.finetune == Finetune::qlora)
    arguments.push_back(bitsandbytes_config(request.dtype));
  return arguments;
}

std::string lora_config(const AdviceRequest& request) {
  const std::string_view task = request.mask == Mask::causal ? R"(, task_type="CAUSAL_LM")" : "";
  return text(R"(LoraConfig(r={}, target_modules="all-linear"{}))", kLoraRank, task);
}

}  // namespace ringbench
