#include "tool/formats/results/result_json.hpp"

#include "tool/formats/json_builder.hpp"
#include "tool/formats/results/advice_json.hpp"
#include "tool/formats/results/case_json.hpp"
#include "tool/formats/results/doctor_json.hpp"
#include "tool/problem/features.hpp"
#include "tool/problem/names.hpp"
#include "tool/problem/result_metrics.hpp"

namespace ringbench {
namespace {

// Only a run on the CPU has a number of threads.
Json threads_json(const Placement& placement) {
  if (placement.device != DeviceKind::cpu) return {};
  return unless_off(placement.threads);
}

// How and where a case was run.
Json run_settings_json(const Result& result) {
  const Checking& checking = result.job.checking;
  const Placement& place = result.placement;
  const auto allowance_json = [](Allowance allowance) { return Json(name_of(allowance)); };
  return object({{"inject", unless_off(checking.fault)},
                 {"only_checked_rows", checking.only_checked_rows},
                 {"input_std", checking.input_std},
                 {"inputs", unless_off(checking.inputs)},
                 {"verdict", name_of(checking.verdict)},
                 {"allow", list(checking.allowed, allowance_json)},
                 {"all_rows", checking.all_rows},
                 {"device", name_of(place.device)},
                 {"transport", name_of(place.transport)},
                 {"kernel", place.kernel},
                 {"backward_kernel", unless_off(place.backward_kernel)},
                 {"threads", threads_json(place)},
                 {"hosts", place.hosts},
                 {"oversubscribed", place.oversubscribed},
                 {"rehearsed", place.rehearsed}});
}

Json case_as_run_json(const Result& result) {
  Json json = case_json(result.job.c);
  json.update(run_settings_json(result));
  return json;
}

Json worst_json(const Worst& worst) {
  Json rank;
  if (worst.rank >= 0) rank = worst.rank;
  return object({{"batch", worst.row.batch},
                 {"token", worst.row.token},
                 {"head", worst.row.head},
                 {"index", worst.index},
                 {"rank", rank},
                 {"actual", worst.actual},
                 {"expected", worst.expected}});
}

// `one_rank` is the result of the same case on one rank, or null if that was not run.
Json check_json(const Check& check, const Result* one_rank) {
  return object({{"tensor", name_of(check.tensor)},
                 {"pattern", name_of(check.pattern)},
                 {"passed", check.passed},
                 {"failure", unless_off(check.failure)},
                 {"allclose", check.allclose},
                 {"atol", check.atol},
                 {"rtol", check.rtol},
                 {"max_abs_error", check.max_abs_error},
                 {"max_row_error", check.max_row_error},
                 {"one_rank_row_error", one_rank_row_error(one_rank, check)},
                 {"share_of_bound", check.share_of_bound},
                 {"misrounded_share", check.misrounded_share},
                 {"rms_roundings", check.rms_roundings},
                 {"rows_checked", check.rows_checked},
                 {"rows", check.rows},
                 {"worst", worst_json(check.worst)}});
}

Json breakdown_json(const Breakdown& b) {
  const auto rank_json = [](const Breakdown::OfRank& r) {
    return object(
        {{"compute_ms", r.compute_ms}, {"transfer_ms", r.transfer_ms}, {"wait_ms", r.wait_ms}});
  };
  return object({{"compute_ms", b.compute_ms},
                 {"transfer_ms", b.transfer_ms},
                 {"together_ms", b.together_ms},
                 {"bound", name_of(b.bound)},
                 {"sentence", b.sentence},
                 {"ranks", list(b.ranks, rank_json)}});
}

Json rehearsal_json(const Rehearsal& r) {
  return object({{"compute_ms", r.compute_ms},
                 {"busiest_rank", r.busiest_rank},
                 {"imbalance", r.imbalance},
                 {"link_gb_per_s", r.link_gb_per_s},
                 {"exposed_bytes", r.exposed_bytes}});
}

Json timing_json(const Timing& t) {
  return object({{"median_ms", t.median_ms},
                 {"min_ms", t.min_ms},
                 {"iqr_ms", t.iqr_ms},
                 {"samples_ms", t.samples_ms},
                 {"tflops", t.tflops},
                 {"kv_gb_per_s", t.kv_gb_per_s},
                 {"speedup", t.speedup},
                 {"efficiency", t.efficiency},
                 {"efficiency_ceiling", t.ceiling},
                 {"share_of_limit", t.share_of_limit},
                 {"throttled_samples", t.throttled_samples},
                 {"breakdown", if_set(t.breakdown, breakdown_json)},
                 {"rehearsed", t.rehearsal.has_value()},
                 {"rehearsal", if_set(t.rehearsal, rehearsal_json)}});
}

Json planted_json(const Result& result) {
  if (result.job.checking.fault.empty()) return {};
  return object({{"fault", result.job.checking.fault},
                 {"caught", result.status == Status::fail},
                 {"caught_by_allclose", plain_allclose_fails(result)}});
}

Json findings_json(const Findings& findings) {
  const auto reading_json = [](const Reading& reading) {
    return object({{"topic", reading.topic}, {"words", reading.words}});
  };
  return object({{"read_as", list(findings.read_as, reading_json)},
                 {"ignored", findings.ignored},
                 {"notes", findings.notes},
                 {"diagnosis", findings.diagnosis}});
}

Json traceback_json(const Traceback& traceback) {
  return object({{"ranks", traceback.ranks}, {"text", traceback.text}});
}

Json smallest_json(const Smallest& smallest) {
  return object({{"case", case_json(smallest.c)},
                 {"command", smallest.command},
                 {"reason", unless_off(smallest.reason)},
                 {"diagnosis", smallest.diagnosis}});
}

// What a result gains if its case has a user's function. A dry run's has no outcome.
Json function_json(const Result& result) {
  const ImplResult impl = result.impl.value_or(ImplResult{});
  Findings findings = result.findings.value_or(Findings{});
  // A mistake such as a wrong shape is its own diagnosis.
  if (result.status == Status::fail && findings.diagnosis.empty())
    findings.diagnosis = {result.reason};
  Json outcome;
  if (result.impl) outcome = name_of(impl.outcome);
  Json json = object({{"outcome", outcome},
                      {"feature", traits_of(feature_of(result.job.c)).name},
                      {"symptom", unless_off(impl.symptom)},
                      {"kind", unless_off(impl.kind)},
                      {"changed_inputs", impl.changed_inputs},
                      {"tracebacks", list(impl.tracebacks, traceback_json)},
                      {"smallest", if_set(impl.smallest, smallest_json)}});
  json.update(findings_json(findings));
  return json;
}

Json entry_json(const Result& result, const Result* one_rank) {
  const auto of_check = [&](const Check& check) { return check_json(check, one_rank); };
  Json json = object({{"case", case_as_run_json(result)},
                      {"status", name_of(result.status)},
                      {"reason", unless_off(result.reason)},
                      {"checks", list(result.checks, of_check)},
                      {"error_against_one_rank", error_growth(result, one_rank)},
                      {"planted", planted_json(result)},
                      {"timing", if_set(result.timing, timing_json)},
                      {"peak_bytes_per_rank", result.peak_bytes_per_rank}});
  if (result.timing) json["timing"]["impossible_figures"] = impossible_figures(result);
  if (result.job.c.has_impl()) {
    json.update(function_json(result));
  } else if (result.findings) {
    json.update(findings_json(*result.findings));
  }
  return json;
}

// One of the timed cases among which a sweep recommends.
Json contender_json(const Result& result) {
  return object({{"algorithm", result.job.c.algorithm},
                 {"impl", unless_off(result.job.c.impl)},
                 {"ranks", result.job.c.ranks},
                 {"median_ms", result.timing->median_ms}});
}

Json recommendation_json(const Recommendation& r) {
  Json best;
  if (r.best) {
    best = contender_json(*r.best);
    best.update(object({{"device", name_of(r.best->placement.device)},
                        {"source", "measured"},
                        {"too_close_to_call", list(r.too_close_to_call, contender_json)},
                        {"case", case_as_run_json(*r.best)}}));
  }
  Json json = object({{"gpu_count", r.gpu_count},
                      {"max_length", r.max_length},
                      {"sequence_parallel_size", r.sequence_parallel_size},
                      {"why", r.why},
                      {"warnings", r.warnings},
                      {"phase", unless_off(name_of(r.phase))},
                      {"best", best}});
  if (r.advice) json.update(advice_json(*r.advice));
  return json;
}

Json gpu_json(const Gpu& gpu) {
  return object({{"index", gpu.index},
                 {"name", gpu.name},
                 {"uuid", gpu.uuid},
                 {"architecture", "sm_" + std::to_string(gpu.capability)},
                 {"multiprocessors", gpu.multiprocessors},
                 {"memory_bytes", gpu.memory_bytes}});
}

Json context_json(const Context& c) {
  return object({{"version", c.version},
                 {"argv", c.argv},
                 {"date", c.date},
                 {"cpu", c.cpu},
                 {"cores", c.cores},
                 {"devices", list(c.devices, gpu_json)},
                 {"libraries", c.libraries},
                 {"environment", c.environment},
                 {"warnings", c.warnings}});
}

Json network_json(const Network& network) {
  return object({{"hop_us", network.hop_us}, {"gb_per_s", network.gb_per_s}});
}

Json profile_json(const Profile& p) {
  const auto pass = [](const Profile::Rate& r) {
    return object(
        {{"tflops", r.value}, {"seq_len", r.seq_len}, {"overhead_keys", r.overhead_keys}});
  };
  const Json decode = object({{"gb_per_s", p.decode_gb_per_s.value},
                              {"seq_len", p.decode_gb_per_s.seq_len},
                              {"tflops", unless_off(p.decode_tflops)}});
  const Json attention = object({{"kernel", p.placement.kernel},
                                 {"launch_us", p.launch_us},
                                 {"forward", pass(p.forward_tflops)},
                                 {"forward_backward", pass(p.training_tflops)},
                                 {"decode", decode}});
  Json links = Json::object();
  for (const Profile::Link& link : p.links) {
    links[std::string(name_of(link.exchange))] = object({{"latency_us", link.latency_us},
                                                         {"gb_per_s", link.gb_per_s},
                                                         {"message_bytes", link.message_bytes}});
  }
  return object({{"name", p.name},
                 {"source", "measured"},
                 {"device", name_of(p.placement.device)},
                 {"transport", name_of(p.placement.transport)},
                 {"ranks", p.ranks},
                 {"hosts", p.placement.hosts},
                 {"threads", threads_json(p.placement)},
                 {"oversubscribed", p.placement.oversubscribed},
                 {"memory_bytes", p.memory_bytes},
                 {"memory_gb_per_s", unless_off(p.memory_gb_per_s)},
                 {"shared_gb_per_s", unless_off(p.shared_gb_per_s)},
                 {"attention", attention},
                 {"links", links},
                 {"link_ranks", p.link_ranks},
                 {"network", if_set(p.network, network_json)}});
}

}  // namespace

std::string result_json(const Report& report) {
  const auto of_result = [&](const Result& result) {
    return entry_json(result, one_rank_result(result, report.results));
  };
  Json json = object({{"schema", kResultSchema},
                      {"command", report.command},
                      {"complete", report.complete},
                      {"context", context_json(report.context)},
                      {"results", list(report.results, of_result)},
                      {"recommendations", list(report.recommendations, recommendation_json)}});
  if (report.doctor) json["doctor"] = readiness_json(*report.doctor);
  if (report.profile) json["profile"] = profile_json(*report.profile);
  return dump_json_file(json);
}

}  // namespace ringbench
