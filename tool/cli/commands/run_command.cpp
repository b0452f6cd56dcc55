#include "tool/cli/commands/run_command.hpp"

#include "tool/advise/measured.hpp"
#include "tool/base/lists.hpp"
#include "tool/cases/machine/placement.hpp"
#include "tool/cli/impl_options.hpp"
#include "tool/cli/run_exit_code.hpp"
#include "tool/cli/run_output.hpp"
#include "tool/cli/suite_options.hpp"
#include "tool/formats/files.hpp"
#include "tool/launch/cluster/cluster.hpp"
#include "tool/launch/interrupt.hpp"
#include "tool/problem/result_metrics.hpp"
#include "tool/report/document/terminal.hpp"
#include "tool/report/progress_line.hpp"
#include "tool/report/summaries/summaries.hpp"

namespace ringbench {
namespace {

void require_safe_outputs_of(const SuiteOptions& options, const ImplSettings& impl) {
  std::vector<std::string> inputs;
  if (options.has("impl")) inputs.push_back(impl.python);
  for (const Options& one : options.cases) {
    for (const std::string& path : input_paths_of(one)) add_once(inputs, path);
  }
  require_safe_outputs(options.run, OutputKind::results, inputs);
}

// A rehearsal has no transfers and no second process, and makes up the data that would arrive.
void require_rehearsable(const SuiteOptions& options) {
  const auto refuse_flag = [](std::string_view flag, std::string_view why) {
    refuse("--rehearse {}, so it does not go with --{}; leave one of them out", why, flag);
  };
  const Options& run = options.run;
  constexpr std::string_view kNoTransfers = "makes no transfers";
  if (run.on("breakdown")) refuse_flag("breakdown", kNoTransfers);
  if (run.name<TransportKind>("transport")) refuse_flag("transport", kNoTransfers);
  if (run.on("nccl-share-gpus")) refuse_flag("nccl-share-gpus", kNoTransfers);
  if (run.has("trace")) refuse_flag("trace", "runs the ranks one after another");
  if (options.has("inject")) refuse_flag("inject", "does not judge the ranks' outputs");
  if (options.has("inputs")) refuse_flag("inputs", "gives the ranks random data");
  if (options.has("impl")) refuse_flag("impl", "needs the plan of one of ringbench's algorithms");
  if (const Cluster* cluster = Cluster::joined()) {
    refuse("--rehearse runs every rank on one device; leave out {}, and give the count as --ranks",
           cluster->launcher().name);
  }
}

SuiteOptions checked_suite(const RunCommand& command, const Options& command_line) {
  SuiteOptions options = with_suite(command_line, command.suite_for_impl);
  require_flags_to_suit_impl(options);
  if (options.run.on("rehearse")) require_rehearsable(options);
  return options;
}

CaseSettings case_settings_of(const RunCommand& command, const Options& options,
                              const PlatformOptions& platform) {
  CaseSettings settings{.save_path = options.word("save").value_or(""),
                        .impl = impl_settings_of(options, platform)};
  if (command.timing_options != nullptr) settings.timing_options = command.timing_options(options);
  return settings;
}

// Each function gets the whole of a suite before the next one does.
void sort_by_impl(std::vector<Job>& jobs) {
  std::map<std::string, size_t> places;
  for (const Job& job : jobs) places.try_emplace(job.c.impl, places.size());
  std::ranges::stable_sort(jobs, {}, [&](const Job& job) { return places.at(job.c.impl); });
}

// The most ranks of any case that the platform's notes are about. They speak of ringbench's own
// transports, which a function does not use, and of GPUs that are shared.
int most_noted_ranks(const std::vector<ScheduledJob>& scheduled) {
  int most = 1;
  for (const ScheduledJob& s : scheduled) {
    const Case& c = s.job.c;
    if (!c.has_impl()) {
      most = std::max(most, c.ranks);
    } else if (!s.skip && s.placement.oversubscribed) {
      most = std::max(most, c.world_size());
    }
  }
  return most;
}

class Run {
 public:
  // Everything that can be refused without starting a process is refused here.
  Run(const RunCommand& command, const Invocation& invocation)
      : command_(command),
        suite_(checked_suite(command, invocation.options)),
        options_(suite_.run),
        sets_(suite_.cases.begin(), suite_.cases.end()),
        platform_options_(platform_options_of(options_, suite_.has("impl"))),
        settings_(case_settings_of(command, options_, platform_options_)),
        gpu_count_(options_.count("gpu-count", INT32_MAX)),
        report_{.command = command.name, .context = {.argv = invocation.argv}} {
    const Defaults provisional = defaults(DeviceKind::cuda, 1);
    const std::vector<LazyJob> jobs = lazy_jobs_of(sets_, provisional);
    const Job first = jobs.front()();
    const auto is_invalid = [](const LazyJob& job) { return why_invalid(job().c).has_value(); };
    if (std::ranges::all_of(jobs, is_invalid))
      refuse("{}", first.c.has_impl() ? *why_invalid(first.c) : *why_unsupported(first.c));
    if (provisional.single && jobs.size() * first.checking.patterns.size() > 1) {
      refuse(
          "--save and --save-inputs write one case under one pattern; give each list a single "
          "value");
    }
    const auto is_algorithm = [](const LazyJob& job) { return !job().c.has_impl(); };
    const std::vector<std::string> notes =
        notes_on_algorithms_flags(suite_, std::ranges::any_of(jobs, is_algorithm));
    require_safe_outputs_of(suite_, settings_.impl);
    for (const std::string& note : notes) tell("note", note);
    for (const JobSet& set : sets_) {
      for (const std::string& note : set.require_usable_inputs(provisional)) tell("note", note);
    }
  }

  ExitCode run() {
    catch_interrupts();
    const Platform platform = make_platform(platform_options_);
    require_intended_device(platform);
    const Host& host = platform.hosts.coordinator;
    settings_.reference_threads = host.cores;
    const int units = platform.on_gpus() ? platform.hosts.gpu_count() : host.cores;
    const Defaults chosen = defaults(platform, units);
    std::vector<Job> jobs = jobs_of(chosen);
    tell_model_notes(chosen);
    const auto inputs_path = options_.word("save-inputs");
    if (inputs_path && !options_.on("dry-run")) {
      save_inputs(jobs.front(), *inputs_path, host);
      if (!options_.has("save") && !options_.has("json")) return ExitCode::success;
    }
    const std::vector<ScheduledJob> scheduled = schedule(std::move(jobs), platform, settings_);
    report_.context = run_context(platform, report_.context.argv);
    require_something_to_run(scheduled);
    for (const ScheduledJob& s : scheduled) {
      if (!s.skip && !rehearses() && !s.job.c.has_impl())
        require_given_nccl(platform, s.job.c.ranks);
    }

    int most_ranks = 1;
    for (const ScheduledJob& s : scheduled) most_ranks = std::max(most_ranks, s.job.c.ranks);
    const int most_workers = rehearses() ? 1 : most_noted_ranks(scheduled);
    for (const std::string& note : platform_notes(platform, most_workers)) tell("note", note);
    for (const std::string& warning : report_.context.warnings) tell("warning", warning);
    if (!gpu_count_) gpu_count_ = platform.on_gpus() && !rehearses() ? units : most_ranks;
    if (!options_.on("dry-run")) return execute(scheduled, platform);
    if (options_.has("json")) {
      for (const ScheduledJob& s : scheduled) report_.results.push_back(skipped_result(s));
    }
    RunOutput(options_.word("json"), options_.word("trace"))
        .finish(report_, dry_run_summary(scheduled));
    return exit_code_for_skips(std::ranges::count_if(scheduled, is_skipped),
                               options_.on("no-skip"));
  }

 private:
  bool rehearses() const { return settings_.timing_options && settings_.timing_options->rehearse; }

  Defaults defaults(DeviceKind device, int units) const {
    // A rehearsal is for a machine that the user does not have, and eight GPUs are the usual one.
    constexpr int kRehearsedUnits = 8;
    Defaults chosen = command_.defaults(device, rehearses() ? kRehearsedUnits : units);
    if (rehearses()) chosen.baseline = false;
    chosen.single = options_.has("save") || options_.has("save-inputs");
    return chosen;
  }

  // Under a launcher, the default rank counts are those for as many GPUs as it started processes,
  // whatever the device.
  Defaults defaults(const Platform& platform, int units) const {
    Defaults chosen = defaults(platform.device, units);
    if (const auto ranks = launched_ranks(platform)) {
      chosen.ranks = defaults(DeviceKind::cuda, *ranks).ranks;
      for (int64_t& count : chosen.ranks) count = std::min<int64_t>(count, *ranks);
      chosen.most_impl_processes = *ranks;
    }
    return chosen;
  }

  std::vector<Job> jobs_of(const Defaults& defaults) const {
    std::vector<Job> jobs = build_jobs(lazy_jobs_of(sets_, defaults));
    for (Job& job : jobs) {
      if (!job.c.has_impl()) job.checking.allowed.clear();  // --allow is only for functions.
    }
    // A sweep keeps the cases of one problem side by side.
    if (sets_.size() > 1 && !settings_.timing_options) sort_by_impl(jobs);
    return jobs;
  }

  void tell_model_notes(const Defaults& defaults) const {
    std::vector<std::string> notes;
    for (const JobSet& set : sets_) {
      for (const std::string& note : set.model_notes(defaults)) add_once(notes, note);
    }
    for (const std::string& note : notes) tell("note", note);
  }

  static bool is_skipped(const ScheduledJob& s) { return s.skip.has_value(); }

  // Baselines are not run if all the cases that they would serve are skipped. The algorithms beside
  // the functions count as such.
  void require_something_to_run(const std::vector<ScheduledJob>& scheduled) {
    const bool has_impl = suite_.has("impl");
    const auto is_wanted = [&](const ScheduledJob& s) {
      return !s.job.added && s.job.c.has_impl() == has_impl;
    };
    for (const ScheduledJob& s : scheduled) {
      if (is_wanted(s) && !is_skipped(s)) return;
    }
    for (const ScheduledJob& s : scheduled) {
      if (is_wanted(s)) report_.results.push_back(skipped_result(s));
    }
    report_.complete = true;
    RunOutput(options_.word("json"), options_.word("trace")).finish(report_, Document{});
    refuse("{}", *why_unanswered(report_.results));
  }

  ExitCode execute(const std::vector<ScheduledJob>& scheduled, const Platform& platform) {
    std::optional<std::string> path = options_.word("json");
    if (!path && command_.default_json_path != nullptr) {
      path = command_.default_json_path();
      require_writable(*path);
    }
    const RunOutput output(path, options_.word("trace"));
    const auto take = [&](std::vector<Result> results) {
      report_.results = std::move(results);
      if (settings_.timing_options) {
        add_speedups(report_.results);
        report_.recommendations = recommend_from(report_.results, *gpu_count_);
      }
      output.update(report_);
    };
    const auto record_library = [&](const std::string& name, const std::string& version) {
      report_.context.libraries[name] = version;
    };
    std::exception_ptr broke;
    ExitCode why_broken = ExitCode::broken;
    try {
      ProgressLine progress(scheduled);
      run_schedule(scheduled, platform, settings_,
                   {.started = [&](const ScheduledJob& s) { progress.start(s); },
                    .tick = [&] { progress.tick(); },
                    .finished = take,
                    .doubtful = [&] { return doubtful_baselines(report_.results); },
                    .found_library = record_library,
                    .shrinking = [&](const Job& job) { progress.shrink(job.c); }});
      report_.complete = true;
    } catch (const Error& error) {
      broke = std::current_exception();
      why_broken = error.code();
    } catch (...) {
      broke = std::current_exception();
    }
    // A function's file or interpreter was refused before any case ran, and that is all to say.
    const auto is_unrun = [](const Result& result) { return result.status == Status::skipped; };
    if (why_broken == ExitCode::bad_input && std::ranges::all_of(report_.results, is_unrun))
      std::rethrow_exception(broke);
    output.finish(report_, command_.summary(report_), why_broken == ExitCode::interrupted);
    if (broke) std::rethrow_exception(broke);
    return exit_code_of_run(report_.results, !succeeded(), options_.on("no-skip"));
  }

  bool succeeded() const {
    if (command_.succeeded != nullptr) return command_.succeeded(report_);
    return std::ranges::count(report_.results, Status::fail, &Result::status) == 0;
  }

  const RunCommand& command_;
  SuiteOptions suite_;
  const Options& options_;
  std::vector<JobSet> sets_;
  PlatformOptions platform_options_;
  CaseSettings settings_;
  std::optional<int64_t> gpu_count_;
  Report report_;
};

}  // namespace

PlatformOptions platform_options_of(const Options& options, bool has_impl) {
  const char* nccl = std::getenv("RINGBENCH_NCCL");
  PlatformOptions platform{.device = options.name<DeviceKind>("device"),
                           .transport = options.name<TransportKind>("transport"),
                           .kernel = canonical(options.word("kernel").value_or("auto")),
                           .threads = options.count("threads", 1024),
                           .timeout_seconds = options.real("timeout", 0.1, 1e6).value_or(60),
                           .nccl_path = options.word("nccl").value_or(nccl != nullptr ? nccl : ""),
                           .nccl_share_gpus = options.on("nccl-share-gpus")};
  if (platform.transport != TransportKind::gloo) return platform;
  // Every function on the CPU uses gloo, and the algorithms beside it choose for themselves.
  if (!has_impl) refuse("--transport gloo is only for --impl; use auto, shm, nccl or mpi");
  if (platform.device == DeviceKind::cuda) refuse("--transport gloo needs --device cpu");
  platform.device = DeviceKind::cpu;
  platform.transport.reset();
  return platform;
}

ExitCode run_cases(const RunCommand& command, const Invocation& invocation) {
  return Run(command, invocation).run();
}

}  // namespace ringbench
