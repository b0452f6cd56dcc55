// What `validate --impl` and `sweep --impl` print, for results that are made for the purpose.
#include <gtest/gtest.h>

#include <cmath>

#include "tool/base/text.hpp"
#include "tool/report/document/terminal_text.hpp"
#include "tool/report/summaries/summaries.hpp"

namespace ringbench {
namespace {

// clang-format off
Result right_result(const std::string& function = "mine.py") {
  const Case c{.algorithm = function, .ranks = 4, .seq_len = 96, .query_len = 96, .heads = 4,
               .kv_heads = 4, .head_dim = 32, .value_dim = 32, .scale = 1 / std::sqrt(32),
               .impl = function};
  return {.job = {.c = c},
          .placement = {.transport = TransportKind::gloo, .kernel = "pytorch"},
          .status = Status::pass,
          .checks = {{.tensor = TensorId::out, .passed = true}},
          .findings = Findings{.read_as = {{"layout", "bhsd"}, {"shards", "head-tail"}},
                               .notes = {"A stand-in ran."}},
          .impl = ImplResult{.outcome = Outcome::right}};
}
// clang-format on

Result ended_as(Status status, Outcome outcome, const std::string& reason,
                const std::string& function = "mine.py") {
  Result result = right_result(function);
  result.status = status;
  result.reason = reason;
  result.checks.clear();
  result.impl = {.outcome = outcome};
  return result;
}

Result declined(const std::string& function = "mine.py") {
  return ended_as(Status::skipped, Outcome::unsupported, "it has no window_size", function);
}

Result crashed_on(int64_t seq_len) {
  Result result = ended_as(Status::error, Outcome::crashed, "rank 1 raised KeyError");
  result.job.c.seq_len = result.job.c.query_len = seq_len;
  result.impl->kind = 1;
  return result;
}

Report report_with(std::vector<Result> results) {
  return {.command = "validate",
          .complete = true,
          .context = {.cpu = "Test CPU", .libraries = {{"compiler", "12"}, {"torch", "2.16"}}},
          .results = std::move(results)};
}

std::string printed_for(const Report& report) {
  return terminal_text_of(validation_summary(report), Colour::off);
}

std::string printed_for(std::vector<Result> results) {
  return printed_for(report_with(std::move(results)));
}

std::string last_line_of(const std::string& printed) { return split(trim(printed), '\n').back(); }

bool holds(const std::string& printed, std::string_view words) {
  return printed.find(words) != std::string::npos;
}

TEST(FunctionSummary, AMistakeInEveryCaseIsToldOnce) {
  Result wrong = ended_as(Status::fail, Outcome::wrong, "out has the shape [3], and not [4]");
  wrong.impl->symptom = "shape of out";
  wrong.impl->kind = 1;
  wrong.findings->diagnosis = {wrong.reason, "Two axes are swapped."};
  std::vector<Result> results(60, wrong);
  Case small = wrong.job.c;
  small.ranks = 1;
  small.seq_len = small.query_len = 2;
  const std::string command = "ringbench validate --impl " + std::string(120, 'x');
  results.front().impl->smallest = {.c = small, .command = command};
  results.push_back(declined());
  results.back().job.c.edges.window = 8;

  const std::string expected = R"(CPU: Test CPU (pytorch, 1 thread a rank)
torch 2.16
mine.py: bhsd layout, head-tail shards, over gloo
Note: A stand-in ran.

mine.py is wrong (shape of out) in 60 cases: three ranks and more.
  First case: 4 ranks, 96 tokens, 4 heads, head dim 32, bf16, causal.
  out has the shape [3], and not [4]
  Two axes are swapped.
  Smallest case: 1 rank, 2 tokens, 4 heads, head dim 32, bf16, causal.
    )" + command + R"(

  feature                mine.py
  three ranks and more   wrong (shape of out)
  window                 unsupported           it has no window_size
  inputs left unchanged  not judged

60 wrong, 1 unsupported.
)";
  EXPECT_EQ(printed_for(results), expected);
}

TEST(FunctionSummary, OnlyFewCasesOrAlgorithmsBringTheTableOfCases) {
  EXPECT_TRUE(holds(printed_for({right_result()}), "rows checked"));
  std::vector<Result> many(40, right_result());
  EXPECT_FALSE(holds(printed_for(many), "rows checked"));
  many.back().job.c.impl.clear();
  many.back().job.c.algorithm = "ring";
  many.back().impl.reset();
  const std::string printed = printed_for(many);
  EXPECT_TRUE(holds(printed, "rows checked"));
  EXPECT_EQ(last_line_of(printed),
            "Functions: 39 right, none wrong. Algorithms: 1 passed, 0 failed.");
}

TEST(FunctionSummary, TheLastLineSaysWhenLittleWasJudged) {
  const auto line = [](const std::vector<Result>& all) { return last_line_of(printed_for(all)); };
  const Result right = right_result();
  EXPECT_EQ(line({right, right, declined()}), "2 right, none wrong, 1 unsupported.");
  EXPECT_EQ(line({declined(), declined()}), "Nothing was judged: 2 unsupported.");
  EXPECT_EQ(line({right, declined(), declined()}),
            "Only 1 of 3 cases judged: 1 right, 2 unsupported.");
  EXPECT_EQ(line({right, right, declined("b.py"), declined("c.py")}),
            "2 right, 2 unsupported; no case of b.py or c.py was judged.");

  Result backward = declined();
  backward.job.c.backward = true;
  EXPECT_EQ(line({right, backward}), "1 right, 1 unsupported; no backward pass was judged.");
  Result alone = right;
  alone.job.c.ranks = 1;
  EXPECT_EQ(line({alone, declined()}),
            "1 right, 1 unsupported; no case on several ranks was judged.");
  Report stopped = report_with({right});
  stopped.complete = false;
  EXPECT_EQ(last_line_of(printed_for(stopped)), "1 right; the run did not finish.");
}

TEST(FunctionSummary, TheHintIsOnlyForFeaturesThatAFunctionMayLack) {
  EXPECT_TRUE(holds(printed_for({right_result(), crashed_on(101)}),
                    "    def supports(case):\n"
                    "        return case.seq_len % case.ranks == 0\n"));
  EXPECT_FALSE(holds(printed_for({crashed_on(101)}), "supports"));
  EXPECT_FALSE(holds(printed_for({right_result(), crashed_on(101), crashed_on(96)}), "supports"));
  Result small_dout = crashed_on(96);
  small_dout.job.c.backward = true;
  small_dout.job.c.dout_scale = 1e-6;
  EXPECT_FALSE(holds(printed_for({right_result(), small_dout}), "supports"));
}

TEST(FunctionSummary, TracebacksKeepTheirEndsAndCannotCommandTheTerminal) {
  std::string deep = "Traceback\n  File \"mine.py\", line 3\n";
  for (int i = 0; i < 1000; ++i) deep += "  again\n";
  deep += "KeyError: \x1b[2J\xff";
  for (int i = 0; i < 100000; ++i) deep += "\u00e9";
  Result result = crashed_on(96);
  result.impl->tracebacks = {{{0, 2}, deep}, {{1}, "waiting\n"}};
  const std::string printed = printed_for({result});
  EXPECT_TRUE(holds(printed, "  Ranks 0 and 2:\n    Traceback\n      File \"mine.py\", line 3\n"));
  EXPECT_TRUE(holds(printed, "... 975 more lines"));
  EXPECT_TRUE(holds(printed, "    KeyError: \\x1b[2J\\xff\u00e9"));
  EXPECT_TRUE(holds(printed, "\u00e9...\n  Rank 1:\n    waiting\n"));
  EXPECT_FALSE(holds(printed, "\x1b"));
  EXPECT_LT(printed.size(), 2000);
}

TEST(FunctionSummary, ManyFunctionsFitTheTerminal) {
  std::vector<Result> results;
  for (int i = 0; i < 20; ++i)
    results.insert(results.end(), 2, right_result(text("bugs.py:function_{:02}", i)));
  size_t verdicts = 0;
  for (const std::string& line : split(printed_for(results), '\n')) {
    EXPECT_LE(line.size(), kTerminalColumns) << line;
    if (!line.starts_with("three ranks and more")) continue;
    for (size_t at = line.find("right"); at != std::string::npos; at = line.find("right", at + 1))
      ++verdicts;
  }
  EXPECT_EQ(verdicts, 20);
}

TEST(FunctionSummary, OneCaseIsBlamedOnNoFeature) {
  const std::string printed = printed_for({crashed_on(101)});
  EXPECT_TRUE(holds(printed, "in this case."));
  EXPECT_FALSE(holds(printed, "lengths that do not divide"));
}

TEST(FunctionSummary, ASweepHasOneTableAndEachKindOnce) {
  Result function = right_result();
  function.timing = Timing{.samples_ms = {2}, .median_ms = 2};
  Result algorithm = function;
  algorithm.job.c.impl.clear();
  algorithm.job.c.algorithm = "ring";
  algorithm.impl.reset();
  Report report = report_with({algorithm, function, crashed_on(2048), crashed_on(4096)});
  report.recommendations.emplace_back();
  const std::string printed = terminal_text_of(sweep_summary(report), Colour::off);
  const std::vector<std::string> lines = split(printed, '\n');
  const auto ring =
      std::ranges::find_if(lines, [](auto& line) { return line.starts_with("ring "); });
  ASSERT_NE(ring, lines.end());
  EXPECT_TRUE(ring[1].starts_with("mine.py ") && holds(ring[1], "2.00 ms")) << printed;
  EXPECT_TRUE(holds(printed, "mine.py crashed in 2 cases"));
  EXPECT_EQ(printed.find("raised KeyError"), printed.rfind("raised KeyError"));
}

}  // namespace
}  // namespace ringbench
