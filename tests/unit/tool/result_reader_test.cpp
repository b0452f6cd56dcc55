#include "tool/formats/results/result_reader.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "tool/formats/results/result_json.hpp"
#include "tool/problem/advice/advice.hpp"

namespace ringbench {
namespace {

// No field of these has its default, so one that the reader drops changes the JSON.
// clang-format off
Placement odd_placement() {
  return {.device = DeviceKind::cpu, .transport = TransportKind::mpi, .kernel = "neon",
          .backward_kernel = "avx2", .threads = 3, .oversubscribed = true, .hosts = 2};
}

Result odd_result() {
  const Case c{.algorithm = "hybrid", .ranks = 6, .ring_seq_size = 7, .ulysses_size = 2,
               .seq_len = 90, .query_len = 30, .batch = 2, .heads = 12, .kv_heads = 4,
               .head_dim = 48, .value_dim = 40, .dtype = DType::fp16, .mask = Mask::padding,
               .lengths = {90, 8}, .query_lengths = {30, 3}, .documents = {50, 40}, .edges = {.window = 11},
               .scale = -0.3, .softcap = 20, .alibi = true, .sinks = true, .dropout = 0.1,
               .backward = true, .layout = Layout::sbhd, .packing = Packing::kvpacked,
               .page_size = 16,
               .layer = {.dim = 64, .rotary = true, .auto_shard_seq = false, .ring_attn = false},
               .seed = UINT64_MAX, .dout_scale = 1e-6, .groups = 2, .micro_batches = 3,
               .strided = true};
  const Checking checking{.input_std = 2, .inputs = "in.npz", .verdict = Verdict::allclose,
                          .allowed = {Allowance::dirty_padding}, .all_rows = true,
                          .fault = "mask-leak", .only_checked_rows = true};
  const Check check{TensorId::dk, Pattern::needle, true, "too far", true, 0.1, 0.2, INFINITY, 0.4, 0.5, 0.6,
                    1.5, 7, 8, {{1, 2, 3}, 4, 5, NAN, -7.5}};
  const Timing timing{{1.5, 2.5, 3.25}, 2.5, 1.5, 0.875, 4, 5, 0.6, 0.7, 0.8, 0.9, 1,
                      Breakdown{{{1, 2, 3}}, 4, 5, 6, Bound::link, "Bound by the link."}};
  const Findings findings{.read_as = {{"mask", "causal"}}, .ignored = {"step"}, .notes = {"a note"},
                          .diagnosis = {"a guess"}};
  return {{c, checking}, odd_placement(), Status::pass, "why", {check}, timing, 99, findings};
}

std::shared_ptr<const Advice> odd_advice() {
  JobMemory job;
  for (const MemoryItem item : JobMemory::kItems) job[item] = 1 + static_cast<double>(item);
  const Candidate candidate{.algorithm = "hybrid", .ranks = 8, .ulysses_size = 4, .tensor_parallel = 2,
                            .pipeline_parallel = 3, .data_parallel = 5, .expert_parallel = 6,
                            .virtual_stages = 7, .micro_batches = 9, .feasible = true,
                            .reason = "r", .same_as = "ring", .predicted_ms = 1, .full_layer_ms = 2,
                            .sliding_layer_ms = 3, .efficiency = 0.4, .bound = Bound::link,
                            .source = TimeSource::modelled, .kernel = "k", .memory = MemoryUse{5, 6, 7},
                            .fit = Fit::tight, .job_memory = job, .step_ms = 8, .batch_ms = 9,
                            .tokens_per_s_per_gpu = 10, .cached_tokens = 11};
  Model model{.name = "m", .heads = 1, .kv_heads = 2, .head_dim = 3, .value_dim = 4, .latent_dim = 5,
              .rotary_dim = 6, .layers = 7, .window = 8, .sliding_layers = 9, .other_layers = 10,
              .linear_layers = 11};
  model.groups = {{1, 2, 3, 4, 5, 6, 7, 8}};
  model.groups[0].compress_ratio = 9;
  model.groups[0].selected_keys = 10;
  model.groups[0].shares_cache = true;
  model.groups[0].window_size = {-1, 11};
  model.groups[0].latent = true;
  model.causal = false;
  model.size = ModelSize{.other = 12};
  model.size->active = 13;
  const JobOptions options{2, 4, 1, Finetune::qlora, Loss::full, true, true, true, WeightFormat::int4,
                           DType::fp8, 0.5, {3, 1}, CausalAlign::top_left};
  return std::make_shared<const Advice>(Advice{
      .model = model, .hardware = "h", .device = DeviceKind::cpu, .framework = "f",
      .framework_version = "v", .goal = Goal::throughput, .options = options, .tensor_parallel = 2,
      .gpus_per_node = 4, .memory_bytes = 5, .reserved_bytes = 6, .min_efficiency = 0.7,
      .kv_cache_bytes = 8, .assumptions = {"a"}, .candidates = {candidate, {.algorithm = "ring"}},
      .best = candidate, .why = "w", .against_heuristic = "d", .heuristic_feasible = false,
      .longest_length = 9, .closest = candidate, .remedies = {{"more", 3, candidate}},
      .settings = {{"t", SettingsFormat::yaml, {"s"}}}, .confirm = "c"});
}

Report odd_report() {
  const Context context{"9.9", {"a", "b"}, "today", "a CPU", 5, {{1, "a GPU", "id", 90, 132, 80}},
                        {{"nccl", "2"}}, {{"NCCL_ALGO", "Tree"}}};
  const Recommendation measured{.gpu_count = 2, .max_length = 3, .sequence_parallel_size = 4,
                                .why = "w", .warnings = {"x"}, .phase = ModelPhase::train,
                                .best = odd_result(), .too_close_to_call = {odd_result()}};
  const Profile profile{"p", odd_placement(), 2, 3, {4, 5, 6}, {7, 8, 9}, {10, 11},
                        {{Exchange::all_to_all, 12, 13, 14}}, 15, 16, 17, 18};
  return {"sweep", false, context, {odd_result()}, {measured, {.advice = odd_advice()}},
          Readiness{true, {{"a", true, "b"}}, {{"c", false, "d"}}}, profile};
}
// clang-format on

TEST(ResultReader, ReadsBackEverythingThatIsWritten) {
  const std::string written = result_json(odd_report());
  const Report read = parse_report(written, "the text");
  EXPECT_EQ(result_json(read), written);
  EXPECT_TRUE(read.results.front().job.c == odd_result().job.c);
  EXPECT_EQ(read.results.front().checks.front().max_abs_error, INFINITY);
}

TEST(ResultReader, ReadsBackARehearsal) {
  Report report = odd_report();
  Result& result = report.results.front();
  result.status = Status::rehearsed;
  result.placement.rehearsed = true;
  result.timing->rehearsal = {.compute_ms = {1, 3},
                              .busiest_rank = 1,
                              .imbalance = 1.5,
                              .link_gb_per_s = 4,
                              .exposed_bytes = 5};
  const std::string written = result_json(report);
  EXPECT_EQ(result_json(parse_report(written, "the text")), written);
}

Result odd_result_of_a_function() {
  Result result = odd_result();
  result.job.c.algorithm = result.job.c.impl = "mine.py:f";
  result.placement.transport = TransportKind::gloo;
  result.status = Status::fail;
  result.timing.reset();
  result.impl = {.outcome = Outcome::wrong,
                 .symptom = "dk, dv",
                 .changed_inputs = true,
                 .tracebacks = {{{0, 2}, "a\n  b"}, {{1}, "c"}},
                 .kind = 3,
                 .smallest = Smallest{result.job.c, "a command", "a reason", {"a guess"}}};
  return result;
}

TEST(ResultReader, ReadsBackAFunctionsResult) {
  Report report = odd_report();
  report.results = {odd_result_of_a_function()};
  Case& best = report.recommendations.front().best->job.c;
  best.algorithm = best.impl = "torch";
  const std::string written = result_json(report);
  const Report read = parse_report(written, "the text");
  EXPECT_EQ(result_json(read), written);

  const ImplResult& impl = read.results.front().impl.value();
  EXPECT_EQ(impl.outcome, Outcome::wrong);
  EXPECT_EQ(impl.symptom, "dk, dv");
  EXPECT_TRUE(impl.changed_inputs);
  EXPECT_EQ(impl.kind, 3);
  EXPECT_EQ(impl.tracebacks.at(0).ranks, (std::vector{0, 2}));
  EXPECT_EQ(impl.tracebacks.at(0).text, "a\n  b");
  EXPECT_TRUE(impl.smallest.value().c == report.results.front().job.c);
  EXPECT_EQ(impl.smallest->command, "a command");
  EXPECT_EQ(impl.smallest->reason, "a reason");
  EXPECT_EQ(impl.smallest->diagnosis, std::vector<std::string>{"a guess"});
  EXPECT_EQ(read.recommendations.front().best->job.c.impl, "torch");
  EXPECT_FALSE(read.recommendations.front().too_close_to_call.front().job.c.has_impl());
}

TEST(ResultReader, AWrongFunctionAlwaysHasADiagnosis) {
  Report report{.results = {odd_result_of_a_function()}};
  report.results.front().findings.reset();
  const Result read = parse_report(result_json(report), "the text").results.front();
  EXPECT_EQ(read.findings.value().diagnosis, std::vector<std::string>{"why"});
}

TEST(ResultReader, TextThatIsNotUtf8IsReplaced) {
  Report report{.results = {odd_result_of_a_function()}};
  report.results.front().impl->tracebacks = {{{0}, "a\xff\x1b\xc3"}};
  const Result read = parse_report(result_json(report), "the text").results.front();
  EXPECT_EQ(read.impl->tracebacks.at(0).text, "a\ufffd\x1b\ufffd");
}

TEST(ResultReader, GivesAFailedCaseNoTime) {
  Report report = odd_report();
  report.results.front().status = Status::fail;
  EXPECT_FALSE(parse_report(result_json(report), "the text").results.front().timing);
}

}  // namespace
}  // namespace ringbench
