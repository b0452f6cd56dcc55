#include "tool/formats/results/result_reader.hpp"

#include <charconv>
#include <cmath>

#include "tool/formats/files.hpp"
#include "tool/formats/results/advice_reader.hpp"
#include "tool/formats/results/case_json.hpp"
#include "tool/formats/results/result_json.hpp"

namespace ringbench {
namespace {

// Of a case or a profile.
Placement placement_from(const Cursor& json) {
  return {.device = json["device"].name(DeviceKind::cpu),
          .transport = json["transport"].name(TransportKind::shm),
          .kernel = json["kernel"].word(),
          .backward_kernel = json["backward_kernel"].word(),
          .threads = json["threads"].small_count(1),
          .oversubscribed = json["oversubscribed"].flag(),
          .hosts = json["hosts"].small_count(1),
          .rehearsed = json["rehearsed"].flag()};
}

Result result_of_case(const Cursor& json) {
  const Checking checking{.input_std = json["input_std"].real().value_or(1),
                          .inputs = json["inputs"].word(),
                          .verdict = json["verdict"].name(Verdict::strict),
                          .fault = json["inject"].word(),
                          .only_checked_rows = json["only_checked_rows"].flag()};
  Result result{.job = Job{case_from(json), checking}, .placement = placement_from(json)};
  // Results that do not name the backward kernel are from before wgmma had a backward pass.
  Placement& place = result.placement;
  if (result.job.c.backward && place.backward_kernel.empty())
    place.backward_kernel = place.kernel == "wgmma" ? "mma" : place.kernel;
  return result;
}

Check check_from(const Cursor& json) {
  const Cursor worst = json["worst"];
  return {.tensor = tensor_named(json["tensor"].required().word()),
          .pattern = json["pattern"].name(Pattern::random),
          .passed = json["passed"].flag(),
          .failure = json["failure"].word(),
          .allclose = json["allclose"].flag(),
          .atol = json["atol"].size().value_or(INFINITY),
          .rtol = json["rtol"].size().value_or(INFINITY),
          .max_abs_error = json["max_abs_error"].size().value_or(INFINITY),
          .max_row_error = json["max_row_error"].size().value_or(INFINITY),
          .share_of_bound = json["share_of_bound"].size().value_or(INFINITY),
          .misrounded_share = json["misrounded_share"].size(),
          .rows_checked = json["rows_checked"].count(),
          .rows = json["rows"].count(),
          .worst = {.row = {worst["batch"].count(), worst["token"].count(), worst["head"].count()},
                    .index = worst["index"].count(),
                    .rank = worst["rank"].small_count(-1),
                    .actual = worst["actual"].real().value_or(NAN),
                    .expected = worst["expected"].real().value_or(NAN)}};
}

// 0 if there is none. The bounds, a picosecond and thirty years, keep every ratio of two finite.
double milliseconds(const Cursor& json) {
  const double time = json.size().value_or(0);
  if (time > 1e12) json.expected("a time in milliseconds");
  return time < 1e-9 ? 0 : time;
}

Breakdown breakdown_from(const Cursor& json) {
  const auto of_rank = [](const Cursor& rank) {
    return Breakdown::OfRank{milliseconds(rank["compute_ms"]), milliseconds(rank["transfer_ms"]),
                             milliseconds(rank["wait_ms"])};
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
          .imbalance = json["imbalance"].size().value_or(1),
          .link_gb_per_s = json["link_gb_per_s"].size(),
          .exposed_bytes = json["exposed_bytes"].count()};
}

std::optional<Timing> timing_from(const Cursor& json) {
  Timing timing{.median_ms = milliseconds(json["median_ms"]),
                .min_ms = milliseconds(json["min_ms"]),
                .iqr_ms = milliseconds(json["iqr_ms"]),
                .tflops = json["tflops"].size().value_or(0),
                .kv_gb_per_s = json["kv_gb_per_s"].size().value_or(0),
                .ceiling = json["efficiency_ceiling"].size().value_or(1),
                .speedup = json["speedup"].size(),
                .efficiency = json["efficiency"].size(),
                .share_of_limit = json["share_of_limit"].size(),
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
  if (json["diagnosis"]) result.diagnosis = json["diagnosis"].each(&Cursor::word);
  return result;
}

// One of the cases that differ from `rival` only in algorithm and ranks.
Result contender_from(const Cursor& json, Result rival) {
  const double time = milliseconds(json["median_ms"]);
  if (time == 0) json["median_ms"].expected("a time above 0");
  rival.job.c.algorithm = json["algorithm"].required().word();
  rival.job.c.ranks = json["ranks"].required().small_count(1, 1);
  rival.status = Status::pass;
  rival.timing = Timing{.samples_ms = {time}, .median_ms = time, .min_ms = time};
  return rival;
}

Recommendation recommendation_from(const Cursor& json) {
  Recommendation advice;
  advice.gpu_count = json["gpu_count"].required().count();
  advice.max_length = json["max_length"].required().count();
  advice.sequence_parallel_size = json["sequence_parallel_size"].required().count();
  advice.why = json["why"].word();
  advice.warnings = json["warnings"].each(&Cursor::word);
  advice.phase = json["phase"].optional_name<ModelPhase>();
  if (json["candidates"]) {
    advice.advice = advice_from(json);
  } else if (const Cursor best = json["best"]; best["case"]) {
    advice.best = contender_from(best, result_of_case(best["case"]));
    advice.too_close_to_call = best["too_close_to_call"].each(
        [&](const Cursor& close) { return contender_from(close, *advice.best); });
  }
  return advice;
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
          .argv = json["argv"].each(&Cursor::word),
          .date = json["date"].word(),
          .cpu = json["cpu"].word(),
          .cores = json["cores"].small_count(),
          .devices = json["devices"].each(gpu_from),
          .libraries = json["libraries"].words_by_key(),
          .environment = json["environment"].words_by_key(),
          .warnings = json["warnings"].each(&Cursor::word)};
}

Readiness diagnosis_from(const Cursor& json) {
  const auto finding = [](const Cursor& f) {
    return Finding{f["name"].word(), f["ok"].flag(), f["detail"].word()};
  };
  return {json["ready"].flag(), json["conditions"].each(finding), json["trials"].each(finding)};
}

Profile doctor_profile_from(const Cursor& json) {
  const Cursor attention = json["attention"];
  const auto rate = [&](const char* pass, const char* unit) {
    return Profile::Rate{attention[pass][unit].size().value_or(0),
                         attention[pass]["seq_len"].count(),
                         attention[pass]["overhead_keys"].size().value_or(0)};
  };
  Profile profile{.name = json["name"].word(),
                  .placement = placement_from(json),
                  .ranks = json["ranks"].small_count(1),
                  .memory_bytes = json["memory_bytes"].count(),
                  .forward_tflops = rate("forward", "tflops"),
                  .training_tflops = rate("forward_backward", "tflops"),
                  .decode_gb_per_s = rate("decode", "gb_per_s"),
                  .launch_us = attention["launch_us"].size().value_or(0),
                  .decode_tflops = attention["decode"]["tflops"].size().value_or(0),
                  .memory_gb_per_s = json["memory_gb_per_s"].size().value_or(0),
                  .shared_gb_per_s = json["shared_gb_per_s"].size().value_or(0)};
  profile.placement.kernel = attention["kernel"].word();
  profile.link_ranks = json["link_ranks"].small_count(profile.ranks);
  if (const Cursor network = json["network"]) {
    profile.network = {network["hop_us"].size().value_or(0),
                       network["gb_per_s"].size().value_or(0)};
  }
  for (const auto& [exchange, name] : spellings<Exchange>()) {
    const Cursor link = json["links"][std::string(name).c_str()];
    if (!link) continue;
    profile.links.push_back({exchange, link["latency_us"].size().value_or(0),
                             link["gb_per_s"].size().value_or(0), link["message_bytes"].count()});
  }
  return profile;
}

// The schema comes first, since nothing else in a newer one need mean what it does here.
void require_results(const Json& json, std::string_view what) {
  constexpr std::string_view kCure = "give a file that validate or sweep wrote with --json";
  if (!json.is_object() || !json.contains("schema"))
    refuse("{} is not a result file, as it has no \"schema\"; {}", what, kCure);
  const Cursor top(json, what);
  const int64_t schema = top["schema"].required().count(0, 1);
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
                .complete = top["complete"].flag(true),
                .context = context_from(top["context"]),
                .results = top["results"].required().each(result_from),
                .recommendations = top["recommendations"].each(recommendation_from)};
  if (top["doctor"]) report.doctor = diagnosis_from(top["doctor"]);
  if (top["profile"]) report.profile = doctor_profile_from(top["profile"]);
  return report;
}

Report read_report(const std::string& path) {
  return parse_report(read_file(path, kMaxResultBytes), quote(path));
}

}  // namespace ringbench
