#include "tool/formats/results/result_reader.hpp"

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "tool/formats/files.hpp"
#include "tool/formats/results/advice_reader.hpp"
#include "tool/formats/results/case_json.hpp"
#include "tool/formats/results/doctor_json.hpp"
#include "tool/formats/results/result_json.hpp"
#include "tool/problem/gpu_kernels.hpp"

namespace ringbench {
namespace {

// A case and a profile have these fields in common.
Placement placement_from(const Cursor& json) {
  return {.device = json["device"].name(DeviceKind::cpu),
          .transport = json["transport"].name(TransportKind::shm),
          .kernel = json["kernel"].word(),
          .backward_kernel = json["backward_kernel"].word(),
          .threads = json["threads"].small_count({.otherwise = 1}),
          .oversubscribed = json["oversubscribed"].flag(),
          .hosts = json["hosts"].small_count({.otherwise = 1}),
          .rehearsed = json["rehearsed"].flag()};
}

// Files that do not name the backward kernel are from when only the general one of the GPU's
// kernels had a backward pass. On the CPU, both passes have always used one kernel.
std::string unnamed_backward_kernel(const std::string& forward_kernel) {
  for (const GpuKernel& kernel : kGpuKernels) {
    if (kernel.name == forward_kernel) return std::string(kGeneralGpuKernel.name);
  }
  return forward_kernel;
}

// A result that has only what its "case" says.
Result result_of_case(const Cursor& json) {
  const auto allowance_from = [](const Cursor& name) { return name.name(Allowance{}); };
  const Checking checking{.input_std = json["input_std"].real().value_or(1),
                          .inputs = json["inputs"].word(),
                          .verdict = json["verdict"].name(Verdict::strict),
                          .allowed = json["allow"].each(allowance_from),
                          .all_rows = json["all_rows"].flag(),
                          .fault = json["inject"].word(),
                          .only_checked_rows = json["only_checked_rows"].flag()};
  Result result{.job = Job{case_from(json), checking}, .placement = placement_from(json)};
  Placement& place = result.placement;
  if (result.job.c.backward && !json.has("backward_kernel"))
    place.backward_kernel = unnamed_backward_kernel(place.kernel);
  return result;
}

Worst worst_from(const Cursor& json) {
  const RowId row{
      .batch = json["batch"].count(), .token = json["token"].count(), .head = json["head"].count()};
  return {.row = row,
          .index = json["index"].count(),
          .rank = json["rank"].small_count({.otherwise = -1}),
          .actual = json["actual"].real().value_or(NAN),
          .expected = json["expected"].real().value_or(NAN)};
}

// A number that is not finite was written as null.
double error_from(const Cursor& json) { return json.non_negative().value_or(INFINITY); }

Check check_from(const Cursor& json) {
  return {.tensor = tensor_named(json["tensor"].required().word()),
          .pattern = json["pattern"].name(Pattern::random),
          .passed = json["passed"].flag(),
          .failure = json["failure"].word(),
          .allclose = json["allclose"].flag(),
          .atol = error_from(json["atol"]),
          .rtol = error_from(json["rtol"]),
          .max_abs_error = error_from(json["max_abs_error"]),
          .max_row_error = error_from(json["max_row_error"]),
          .share_of_bound = error_from(json["share_of_bound"]),
          .misrounded_share = json["misrounded_share"].non_negative(),
          .rms_roundings = json["rms_roundings"].non_negative(),
          .rows_checked = json["rows_checked"].count(),
          .rows = json["rows"].count(),
          .worst = worst_from(json["worst"])};
}

// The result is 0 if there is no time. The limits keep the ratio of any two times finite.
double milliseconds(const Cursor& json) {
  constexpr double kPicosecond = 1e-9;
  constexpr double kThirtyYears = 1e12;
  const double time = json.non_negative().value_or(0);
  if (time > kThirtyYears) json.expected("a time in milliseconds");
  if (time < kPicosecond) return 0;
  return time;
}

Breakdown breakdown_from(const Cursor& json) {
  const auto of_rank = [](const Cursor& rank) {
    return Breakdown::OfRank{.compute_ms = milliseconds(rank["compute_ms"]),
                             .transfer_ms = milliseconds(rank["transfer_ms"]),
                             .wait_ms = milliseconds(rank["wait_ms"])};
  };
  return {.ranks = json["ranks"].each(of_rank),
          .compute_ms = milliseconds(json["compute_ms"]),
          .transfer_ms = milliseconds(json["transfer_ms"]),
          .together_ms = milliseconds(json["together_ms"]),
          .bound = json["bound"].optional_name<Bound>(),
          .sentence = json["sentence"].word()};
}

Rehearsal rehearsal_from(const Cursor& json) {
  return {.compute_ms = json["compute_ms"].each(milliseconds),
          .busiest_rank = json["busiest_rank"].small_count(),
          .imbalance = json["imbalance"].non_negative().value_or(1),
          .link_gb_per_s = json["link_gb_per_s"].non_negative(),
          .exposed_bytes = json["exposed_bytes"].count()};
}

std::optional<Timing> timing_from(const Cursor& json) {
  Timing timing{.median_ms = milliseconds(json["median_ms"]),
                .min_ms = milliseconds(json["min_ms"]),
                .iqr_ms = milliseconds(json["iqr_ms"]),
                .tflops = json["tflops"].non_negative().value_or(0),
                .kv_gb_per_s = json["kv_gb_per_s"].non_negative().value_or(0),
                .ceiling = json["efficiency_ceiling"].non_negative().value_or(1),
                .speedup = json["speedup"].non_negative(),
                .efficiency = json["efficiency"].non_negative(),
                .share_of_limit = json["share_of_limit"].non_negative(),
                .throttled_samples = json["throttled_samples"].count()};
  for (const Cursor& sample : json["samples_ms"].items()) {
    if (const double time = milliseconds(sample); time > 0) timing.samples_ms.push_back(time);
  }
  if (timing.median_ms == 0) return {};
  if (timing.samples_ms.empty()) timing.samples_ms = {timing.median_ms};
  if (json["breakdown"]) timing.breakdown = breakdown_from(json["breakdown"]);
  if (json["rehearsed"].flag()) timing.rehearsal = rehearsal_from(json["rehearsal"]);
  return timing;
}

Findings findings_from(const Cursor& json) {
  const auto reading_from = [](const Cursor& reading) {
    return Reading{.topic = reading["topic"].word(), .words = reading["words"].word()};
  };
  return {.read_as = json["read_as"].each(reading_from),
          .ignored = json["ignored"].words(),
          .notes = json["notes"].words(),
          .diagnosis = json["diagnosis"].words()};
}

Traceback traceback_from(const Cursor& json) {
  return {.ranks = json["ranks"].each([](const Cursor& rank) { return rank.small_count(); }),
          .text = json["text"].word()};
}

Smallest smallest_from(const Cursor& json) {
  return {.c = case_from(json["case"].required()),
          .command = json["command"].word(),
          .reason = json["reason"].word(),
          .diagnosis = json["diagnosis"].words()};
}

// The feature is not read, since it follows from the case.
ImplResult impl_result_from(const Cursor& json) {
  ImplResult impl{.outcome = json["outcome"].name(Outcome::unsupported),
                  .symptom = json["symptom"].word(),
                  .changed_inputs = json["changed_inputs"].flag(),
                  .tracebacks = json["tracebacks"].each(traceback_from),
                  .kind = json["kind"].small_count()};
  if (json["smallest"]) impl.smallest = smallest_from(json["smallest"]);
  return impl;
}

Result result_from(const Cursor& json) {
  Result result = result_of_case(json["case"].required());
  result.status = json["status"].required().name(Status::skipped);
  result.reason = json["reason"].word();
  result.checks = json["checks"].each(check_from);
  const bool rehearsed = result.status == Status::rehearsed;
  if (result.status == Status::pass || rehearsed) result.timing = timing_from(json["timing"]);
  // Whichever field says so, a rehearsal must not be taken for a real run.
  if (rehearsed || (result.timing && result.timing->rehearsal)) result.placement.rehearsed = true;
  result.peak_bytes_per_rank = json["peak_bytes_per_rank"].count();
  if (json["diagnosis"]) result.findings = findings_from(json);
  if (json["outcome"]) result.impl = impl_result_from(json);
  return result;
}

// A recommendation lists only the algorithm, ranks and median of each case that it chose among. The
// rest is taken from `rival`, which is another of those cases.
Result contender_from(const Cursor& json, Result rival) {
  const double time = milliseconds(json["median_ms"]);
  if (time == 0) json["median_ms"].expected("a time above 0");
  rival.job.c.algorithm = json["algorithm"].required().word();
  rival.job.c.impl = json["impl"].word();
  rival.job.c.ranks = json["ranks"].required().small_count({.least = 1});
  rival.status = Status::pass;
  rival.timing = Timing{.samples_ms = {time}, .median_ms = time, .min_ms = time};
  return rival;
}

Recommendation recommendation_from(const Cursor& json) {
  Recommendation recommendation;
  recommendation.gpu_count = json["gpu_count"].required().count();
  recommendation.max_length = json["max_length"].required().count();
  recommendation.sequence_parallel_size = json["sequence_parallel_size"].required().count();
  recommendation.why = json["why"].word();
  recommendation.warnings = json["warnings"].words();
  recommendation.phase = json["phase"].optional_name<ModelPhase>();
  if (json["candidates"]) {
    recommendation.advice = std::make_shared<const Advice>(advice_from(json));
  } else if (const Cursor best = json["best"]; best["case"]) {
    recommendation.best = contender_from(best, result_of_case(best["case"]));
    recommendation.too_close_to_call = best["too_close_to_call"].each(
        [&](const Cursor& close) { return contender_from(close, *recommendation.best); });
  }
  return recommendation;
}

Gpu gpu_from(const Cursor& json) {
  Gpu gpu{.index = json["index"].small_count(),
          .name = json["name"].word(),
          .uuid = json["uuid"].word(),
          .multiprocessors = json["multiprocessors"].small_count(),
          .memory_bytes = json["memory_bytes"].count()};
  if (const std::string name = json["architecture"].word(); name.starts_with("sm_"))
    std::from_chars(name.data() + 3, name.data() + name.size(), gpu.capability);
  return gpu;
}

Context context_from(const Cursor& json) {
  return {.version = json["version"].word(),
          .argv = json["argv"].words(),
          .date = json["date"].word(),
          .cpu = json["cpu"].word(),
          .cores = json["cores"].small_count(),
          .devices = json["devices"].each(gpu_from),
          .libraries = json["libraries"].words_by_key(),
          .environment = json["environment"].words_by_key(),
          .warnings = json["warnings"].words()};
}

Profile::Rate rate_from(const Cursor& json, std::string_view unit) {
  return {.value = json[unit].non_negative().value_or(0),
          .seq_len = json["seq_len"].count(),
          .overhead_keys = json["overhead_keys"].non_negative().value_or(0)};
}

// A report only shows the profile, so this takes figures that parse_hardware would refuse.
Profile doctor_profile_from(const Cursor& json) {
  const Cursor attention = json["attention"];
  Profile profile{.name = json["name"].word(),
                  .placement = placement_from(json),
                  .ranks = json["ranks"].small_count({.otherwise = 1}),
                  .memory_bytes = json["memory_bytes"].count(),
                  .forward_tflops = rate_from(attention["forward"], "tflops"),
                  .training_tflops = rate_from(attention["forward_backward"], "tflops"),
                  .decode_gb_per_s = rate_from(attention["decode"], "gb_per_s"),
                  .launch_us = attention["launch_us"].non_negative().value_or(0),
                  .decode_tflops = attention["decode"]["tflops"].non_negative().value_or(0),
                  .memory_gb_per_s = json["memory_gb_per_s"].non_negative().value_or(0),
                  .shared_gb_per_s = json["shared_gb_per_s"].non_negative().value_or(0)};
  profile.placement.kernel = attention["kernel"].word();
  profile.link_ranks = json["link_ranks"].small_count({.otherwise = profile.ranks});
  if (const Cursor network = json["network"]) {
    profile.network = {.hop_us = network["hop_us"].non_negative().value_or(0),
                       .gb_per_s = network["gb_per_s"].non_negative().value_or(0)};
  }
  for (const auto& [exchange, name] : spellings<Exchange>()) {
    const Cursor link = json["links"][name];
    if (!link) continue;
    profile.links.push_back({.exchange = exchange,
                             .latency_us = link["latency_us"].non_negative().value_or(0),
                             .gb_per_s = link["gb_per_s"].non_negative().value_or(0),
                             .message_bytes = link["message_bytes"].count()});
  }
  return profile;
}

// The schema is checked first, because the other fields may mean something else in a newer one.
void require_results(const Json& json, std::string_view what) {
  constexpr std::string_view kCure = "give a file that validate or sweep wrote with --json";
  if (!json.is_object() || !json.contains("schema"))
    refuse("{} is not a result file, as it has no \"schema\"; {}", what, kCure);
  const Cursor top(json, what);
  const int64_t schema = top["schema"].required().count({.least = 1});
  if (schema > kResultSchema) {
    refuse("{} has schema {}, and this ringbench reads schema {}; use a newer ringbench", what,
           schema, kResultSchema);
  }
  if (!top["results"] && (top["plans"] || top["comparisons"]))
    refuse("{} was written by {}, and holds no results; {}", what, quote(top["command"].word()),
           kCure);
}

}  // namespace

Report parse_report(std::string_view content, std::string_view what) {
  if (trim(content).empty()) refuse("{} is empty", what);
  const Json json = parse_json(content, what);
  require_results(json, what);
  const Cursor top(json, what);
  Report report{.command = top["command"].word(),
                .complete = top["complete"].flag(/*otherwise=*/true),
                .context = context_from(top["context"]),
                .results = top["results"].required().each(result_from),
                .recommendations = top["recommendations"].each(recommendation_from)};
  if (top["doctor"]) report.doctor = readiness_from(top["doctor"]);
  if (top["profile"]) report.profile = doctor_profile_from(top["profile"]);
  return report;
}

Report read_report(const std::string& path) {
  return parse_report(read_file(path, kMaxResultBytes), quote(path));
}

}  // namespace ringbench
