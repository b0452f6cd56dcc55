// Runs the microbenchmarks by turns, and prints each one's best time and rate beside the best of
// the peak that was measured with it. A disturbance only adds time and can last for minutes, so a
// turn is short, and a benchmark's turns are spread over the whole run.
//
// A benchmark reports its best iteration in the counter `seconds`. It may add `rate` and `peak`,
// and then gives their unit as its label.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdio>
#include <limits>
#include <string>
#include <vector>

namespace {

constexpr int kRounds = 5;

struct Best {
  std::string name;
  std::string unit;
  double seconds = std::numeric_limits<double>::infinity();
  double rate = 0;
  double peak = 0;

  // This shows that every trial of the peak was disturbed.
  bool above_peak() const { return peak > 0 && rate > peak; }
};

class BestOfTurns : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration) continue;
      auto best = std::ranges::find(results, run.benchmark_name(), &Best::name);
      if (best == results.end()) best = results.insert(best, {run.benchmark_name()});
      benchmark::UserCounters counters = run.counters;
      best->unit = run.report_label;
      best->seconds = std::min<double>(best->seconds, counters["seconds"]);
      best->rate = std::max<double>(best->rate, counters["rate"]);
      best->peak = std::max<double>(best->peak, counters["peak"]);
    }
  }

  std::vector<Best> results;
};

void print(const Best& best) {
  const std::string name = best.name.substr(0, best.name.find("/iterations:"));
  std::printf("%-44s %10.4g ms", name.c_str(), 1e3 * best.seconds);
  if (best.rate > 0) std::printf(" %8.1f %-7s", best.rate / 1e9, best.unit.c_str());
  if (best.above_peak()) {
    std::printf(" NOT JUDGED: above its peak of %.1f", best.peak / 1e9);
  } else if (best.peak > 0) {
    std::printf(" %3.0f%% of %.1f", 100 * best.rate / best.peak, best.peak / 1e9);
  }
  std::printf("\n");
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  BestOfTurns turns;
  for (int round = 1; round <= kRounds; ++round) {
    if (benchmark::RunSpecifiedBenchmarks(&turns) == 0) return 2;
    if (turns.results.empty()) return 0;  // they were only listed
    std::fprintf(stderr, "round %d of %d done\n", round, kRounds);
  }
  for (int round = 0; round < 2 * kRounds; ++round) {
    for (const Best& best : turns.results) {
      if (best.above_peak()) benchmark::RunSpecifiedBenchmarks(&turns, "^" + best.name + "$");
    }
  }
  std::ranges::for_each(turns.results, print);
}
