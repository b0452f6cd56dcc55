#include "tool/impl/impl_verdict.hpp"

#include <set>

#include "tool/base/lists.hpp"
#include "tool/check/number_words.hpp"
#include "tool/problem/fail.hpp"
#include "tool/verify/verdict.hpp"

namespace ringbench {
namespace {

// No hypothesis is begun later than this. It is less than `check` takes, since a run has many
// cases.
constexpr double kSecondsToDiagnose = 10;

// The tensors that some ranks list in their replies, and those ranks.
struct Listed {
  std::vector<std::string> tensors;
  std::set<int64_t> ranks;

  Listed(const ImplRun& run, std::vector<std::string> ImplReply::* list) {
    for (int rank = 0; rank < std::ssize(run.replies); ++rank) {
      for (const std::string& tensor : run.replies[rank].*list) {
        add_once(tensors, tensor);
        ranks.insert(rank);
      }
    }
  }
};

// Says which of several problems a diagnosis is about.
std::optional<std::string> problem_sentence(const Case& c, int group, int micro_batch) {
  std::vector<std::string> parts;
  if (c.micro_batches > 1)
    parts.push_back(text("forward pass {} of {}", micro_batch + 1, c.micro_batches));
  if (c.groups > 1) {
    parts.push_back(text("the group of world rank {} (ranks are counted within it)", group));
  }
  if (parts.empty()) return {};
  return text("The first wrong results are those of {}.", join(parts, ", in "));
}

// As in `check`, a pass proves a reading that the shapes leave open. This sets the one that is
// taken.
Judgement judge_problem(const ImplRun& run, ProblemId& id, Diagnose diagnose,
                        ParallelFor& parallel) {
  const std::vector<int> readings = lse_readings(run, id.group, id.micro_batch);
  const auto passes_as = [&](int reading) {
    CheckInput input = check_input_of(run, {id.group, id.micro_batch, reading});
    std::erase_if(input.outputs, [](const auto& output) { return output.first != TensorId::lse; });
    input.job.c.backward = false;
    return judge({input}, 0, parallel).passed();
  };
  id.lse_reading = readings.front();
  if (readings.size() > 1) {
    const auto proven = std::ranges::find_if(readings, passes_as);
    if (proven != readings.end()) id.lse_reading = *proven;
  }
  return judge({check_input_of(run, id)}, diagnose == Diagnose::yes ? kSecondsToDiagnose : 0,
               parallel);
}

// It stops at the first problem whose results are wrong.
void judge_problems(ImplVerdict& verdict, const ImplRun& run, Diagnose diagnose,
                    ParallelFor& parallel) {
  const Case& c = run.job.c;
  for (int problem = 0; problem < c.groups * c.micro_batches; ++problem) {
    ProblemId id{.group = problem / c.micro_batches, .micro_batch = problem % c.micro_batches};
    Judgement judgement = judge_problem(run, id, diagnose, parallel);
    if (problem == 0 || !judgement.passed()) verdict.problem = id;
    for (const std::string& note : judgement.notes) add_once(verdict.notes, note);
    for (Check check : judgement.checks) {
      check.pattern = run.pattern;
      merge_check(verdict.checks, std::move(check));
    }
    if (judgement.passed()) continue;
    verdict.diagnosis = std::move(judgement.diagnosis);
    // No hypothesis tries this, since the shards would then be cut along the heads.
    if (judgement.is_unexplained && !judgement.checks.front().passed && run.layout == "bshd") {
      verdict.diagnosis.emplace_back(
          "The function was given [batch, rows, heads, dim]. If it expects PyTorch's order of "
          "axes, set layout = \"bhsd\" in its file.");
    }
    if (const auto sentence = problem_sentence(c, id.group, id.micro_batch))
      verdict.diagnosis.insert(verdict.diagnosis.begin(), *sentence);
    return;
  }
}

// A gradient that autograd did not give was judged as zeros, which says less than this does.
void explain_missing_gradients(ImplVerdict& verdict, const ImplRun& run,
                               const std::vector<TensorId>& failed) {
  Listed missing(run, &ImplReply::without_gradient);
  std::erase_if(missing.tensors, [&](const std::string& input) {
    return std::ranges::count(failed, tensor_named("d" + input)) == 0;
  });
  if (missing.tensors.empty()) return;
  verdict.diagnosis.insert(
      verdict.diagnosis.begin(),
      text("The backward pass gave {} no gradient on {}. Autograd does not follow the sends and "
           "collectives of torch.distributed. A function for inference can decline case.backward "
           "in supports(case).",
           join(missing.tensors, ", ", " and "), numbers_text("rank", missing.ranks)));
}

void add_changed_inputs(ImplVerdict& verdict, const ImplRun& run) {
  const Listed changed(run, &ImplReply::changed_inputs);
  if (changed.tensors.empty()) return;
  const std::string tensors = join(changed.tensors, ", ", " and ");
  const std::string ranks = numbers_text("rank", changed.ranks);
  verdict.diagnosis.insert(
      verdict.diagnosis.begin(),
      text("The function writes into {} on {}, which the caller may still need. It must receive "
           "and compute into buffers of its own.",
           tensors, ranks));
  verdict.changed_inputs = true;
  if (verdict.outcome == Outcome::wrong) return;
  verdict.outcome = Outcome::wrong;
  verdict.reason = text("the function changed {} in place on {}", tensors, ranks);
  verdict.symptom = "changes " + join(changed.tensors);
}

}  // namespace

ImplVerdict judge_run(const ImplRun& run, Diagnose diagnose, ParallelFor& parallel) {
  ImplVerdict verdict;
  try {
    judge_problems(verdict, run, diagnose, parallel);
  } catch (const Error& error) {
    if (error.code() != ExitCode::bad_input) throw;
    verdict = {.outcome = Outcome::unsupported,
               .reason = text("the case cannot be judged: {}", error.what())};
  }
  std::vector<TensorId> failed;
  for (const Check& check : verdict.checks) {
    if (check.passed) continue;
    if (failed.empty()) verdict.reason = describe_failure(check);
    failed.push_back(check.tensor);
    verdict.outcome = Outcome::wrong;
  }
  verdict.symptom = join(names_of(failed));
  explain_missing_gradients(verdict, run, failed);
  add_changed_inputs(verdict, run);
  return verdict;
}

}  // namespace ringbench
