// Runs the microbenchmarks by turns, and prints each one's typical turn. A disturbance can last for
// minutes, so a turn is short, and a benchmark's turns are spread over the whole run.
//
// A benchmark reports its best iteration in the counter `seconds`. It may add `rate` and `peak`,
// and then gives their unit as its label.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

namespace {

constexpr int kRounds = 5;

struct Turn {
  double seconds = 0;
  double rate = 0;
  double peak = 0;

  double share() const { return peak > 0 ? rate / peak : 0; }
};

struct Turns {
  std::string name;
  std::string unit;
  std::vector<Turn> all;

  // Of the faster half, the one with the median share of its peak. turns.py gives the reasons.
  Turn typical() const {
    std::vector<Turn> faster = all;
    std::ranges::sort(faster, {}, &Turn::seconds);
    faster.resize((faster.size() + 1) / 2);
    std::ranges::sort(faster, {}, &Turn::share);
    return faster[(faster.size() - 1) / 2];
  }
};

class Collector : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration) continue;
      auto turns = std::ranges::find(results, run.benchmark_name(), &Turns::name);
      if (turns == results.end()) {
        turns = results.insert(turns, {run.benchmark_name(), run.report_label});
      }
      benchmark::UserCounters counters = run.counters;
      turns->all.push_back(
          {.seconds = counters["seconds"], .rate = counters["rate"], .peak = counters["peak"]});
    }
  }

  std::vector<Turns> results;
};

void print(const Turns& turns) {
  const std::string name = turns.name.substr(0, turns.name.find("/iterations:"));
  const Turn turn = turns.typical();
  std::printf("%-48s %10.4g ms", name.c_str(), 1e3 * turn.seconds);
  if (turn.rate > 0) std::printf(" %8.1f %-7s", turn.rate / 1e9, turns.unit.c_str());
  if (turn.share() > 1) {
    std::printf(" NOT JUDGED: above its peak of %.1f", turn.peak / 1e9);
  } else if (turn.peak > 0) {
    std::printf(" %3.0f%% of %.1f", 100 * turn.share(), turn.peak / 1e9);
  }
  std::printf("\n");
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  Collector collector;
  for (int round = 1; round <= kRounds; ++round) {
    if (benchmark::RunSpecifiedBenchmarks(&collector) == 0) return 2;
    if (collector.results.empty()) return 0;  // they were only listed
    std::fprintf(stderr, "round %d of %d done\n", round, kRounds);
  }
  for (int round = 0; round < 2 * kRounds; ++round) {
    for (const Turns& each : collector.results) {
      if (each.typical().share() <= 1) continue;
      benchmark::RunSpecifiedBenchmarks(&collector, "^" + each.name + "$");
    }
  }
  std::ranges::for_each(collector.results, print);
}
