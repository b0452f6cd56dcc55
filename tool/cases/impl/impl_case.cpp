#include "tool/cases/impl/impl_case.hpp"

#include "tool/base/clock.hpp"
#include "tool/base/lists.hpp"
#include "tool/cases/sampler.hpp"
#include "tool/formats/tensors/safetensors.hpp"
#include "tool/impl/impl_verdict.hpp"
#include "tool/impl/mishaps.hpp"
#include "tool/impl/problems.hpp"
#include "tool/impl/support.hpp"
#include "tool/launch/interrupt.hpp"
#include "tool/plan/cost.hpp"
#include "tool/verify/saved_tensors.hpp"

namespace ringbench {
namespace {

class ImplCase {
 public:
  ImplCase(Result& result, const ImplDescription& function, const CaseSettings& settings,
           PythonRanks& ranks)
      : result_(result),
        c_(result.job.c),
        settings_(settings),
        ranks_(ranks),
        parallel_(settings.reference_threads, [&ranks] { ranks.workers().check_on_workers(); }),
        run_{.job = result.job, .layout = function.layout, .sharding = function.shards} {}

  void run(Diagnose diagnose) {
    prepare();
    for (const Pattern pattern : result_.job.checking.patterns) {
      if (!check(pattern, diagnose)) return;
    }
    run_.replies.clear();
    if (settings_.timing_options) result_.timing = time(*settings_.timing_options);
    set_outcome(result_, Outcome::right);
  }

 private:
  void prepare() {
    ranks_.load(c_, result_.placement);
    confirm_inputs();
    run_.tokens.resize(c_.groups);
    int world_rank = 0;
    for (ImplReply& reply : ranks_.ask(c_, {impl_request::Prepare{result_.job}})) {
      if (!reply.reason.empty()) throw Mishap{Outcome::unsupported, reply.reason};
      for (const std::string& note : reply.notes) add_once(result_.findings->notes, note);
      run_.tokens[group_of(c_, world_rank++)].push_back(std::move(reply.tokens));
    }
    for (const std::vector<RankTokens>& of_group : run_.tokens) {
      if (const auto reason = why_tokens_are_invalid(c_, of_group))
        throw Mishap{Outcome::wrong, *reason, std::string(kOwnSharding)};
    }
  }

  // Returns whether the function is right under this pattern.
  bool check(Pattern pattern, Diagnose diagnose) {
    run_.pattern = pattern;
    run_.replies.clear();
    ranks_.ask(c_, {impl_request::Fill{pattern}});
    run_.replies = ranks_.ask(c_, {impl_request::Run{}});
    const ImplVerdict verdict = judge_run(run_, diagnose, parallel_);
    confirm_inputs();
    if (!settings_.save_path.empty() && verdict.outcome != Outcome::unsupported)
      save(check_input_of(run_, verdict.problem));

    result_.checks.insert(result_.checks.end(), verdict.checks.begin(), verdict.checks.end());
    for (const std::string& note : verdict.notes) add_once(result_.findings->notes, note);
    if (verdict.outcome == Outcome::right) return true;
    set_outcome(result_, verdict.outcome, verdict.reason);
    result_.findings->diagnosis = verdict.diagnosis;
    result_.impl->symptom = verdict.symptom;
    result_.impl->changed_inputs = verdict.changed_inputs;
    return false;
  }

  void save(const CheckInput& judged) {
    TensorFile file = file_of_inputs(judged.c(), judged.inputs, parallel_);
    for (const auto& [tensor, output] : judged.outputs)
      add_tensor(file, judged.c(), tensor, output.read);
    confirm_inputs();
    write_safetensors(settings_.save_path, file, throw_if_interrupted);
  }

  Timing time(const TimingOptions& options) {
    ranks_.ask(c_, {impl_request::Fill{}});
    Sampler sampler(options);
    const Stopwatch clock;
    while (const int64_t count = sampler.next_batch(clock.seconds())) {
      const std::vector<ImplReply> replies = ranks_.ask(c_, {impl_request::Time{count}});
      for (int64_t i = 0; i < count; ++i) {
        double slowest = 0;
        for (const ImplReply& reply : replies) slowest = std::max(slowest, reply.samples_ms[i]);
        sampler.add(slowest);
      }
    }
    confirm_inputs();
    Timing timing = sampler.timing();
    const Case problem = problem_of(result_.job).c;
    const double problems_a_ms = c_.groups * c_.micro_batches / timing.median_ms;
    timing.tflops = flops_of(problem) * problems_a_ms / 1e9;
    timing.kv_gb_per_s = visible_kv_bytes(problem) * problems_a_ms / 1e6;
    return timing;
  }

  void confirm_inputs() { confirm_inputs_of(problem_of(result_.job), ranks_.workers()); }

  Result& result_;
  const Case& c_;
  const CaseSettings& settings_;
  PythonRanks& ranks_;
  ParallelFor parallel_;
  ImplRun run_;
};

Status status_of(Outcome outcome) {
  switch (outcome) {
    case Outcome::right:
      return Status::pass;
    case Outcome::wrong:
      return Status::fail;
    case Outcome::unsupported:
      return Status::skipped;
    case Outcome::crashed:
    case Outcome::hung:
      break;
  }
  return Status::error;
}

}  // namespace

void set_outcome(Result& result, Outcome outcome, std::string reason) {
  result.impl = {.outcome = outcome};
  result.status = status_of(outcome);
  result.reason = std::move(reason);
}

void run_impl_case(Result& result, const ImplDescription& function, const CaseSettings& settings,
                   Diagnose diagnose, PythonRanks& ranks) {
  result.findings = {.read_as = {{.topic = "layout", .words = function.layout},
                                 {.topic = "shards", .words = function.shards},
                                 {.topic = "keywords", .words = join(function.keywords)}},
                     .notes = tolerance_notes(result.job.checking)};
  if (const auto reason = why_function_is_not_told(function, result.job.c))
    return set_outcome(result, Outcome::unsupported, *reason);
  try {
    ImplCase(result, function, settings, ranks).run(diagnose);
  } catch (const Mishap& mishap) {
    // A file that could be loaded for another world has crashed in this one.
    const std::string subject = mishap.is_refusal ? "the file " : "";
    set_outcome(result, mishap.outcome, subject + mishap.reason);
    result.impl->symptom = mishap.symptom;
    result.impl->tracebacks = mishap.tracebacks;
    if (mishap.outcome == Outcome::wrong) result.findings->diagnosis = {mishap.reason};
  }
}

}  // namespace ringbench
