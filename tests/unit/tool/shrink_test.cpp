#include "tool/impl/shrink/shrink.hpp"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "tests/unit/tool/made_up_function.hpp"

namespace ringbench::made_up {
namespace {

void add_every_feature(Case& c) {
  c.seq_len = 101;
  c.query_len = 50;
  c.batch = 3;
  c.heads = 24;
  c.kv_heads = 6;
  c.head_dim = 72;
  c.value_dim = 20;
  c.dtype = DType::fp16;
  c.mask = Mask::padding;
  c.lengths = {101, 61, 7};
  c.query_lengths = {50, 3, 7};
  c.documents = {37, 11, 53};
  c.edges.window = 30;
  c.scale = 0.3;
  c.softcap = 3;
  c.alibi = c.sinks = c.backward = c.strided = true;
  c.dout_scale = 1e-6;
  c.groups = c.micro_batches = 3;
}

TEST(Shrinking, LeavesNothingOfACaseThatIsWrongEverywhere) {
  Function function = wrong_when([](const Case&) { return true; });
  Job job = plain_job(add_every_feature);
  job.checking = {.patterns = {Pattern::needle, Pattern::peaked}, .input_std = 3};
  const Smallest smallest = function.smallest_of(job);
  EXPECT_EQ(smallest.command, " --seq-len 2 --heads 1 --head-dim 8");
  EXPECT_EQ(smallest.diagnosis, std::vector{"of" + smallest.command});
  ASSERT_EQ(function.diagnosed.size(), 1);
  EXPECT_EQ(function.diagnosed[0].checking.patterns, std::vector{Pattern::random});
  EXPECT_EQ(function.diagnosed[0].checking.input_std, 1);
}

TEST(Shrinking, KeepsWhatTheBugNeeds) {
  const auto smallest = [](const std::function<bool(const Case&)>& is_wrong) {
    return wrong_when(is_wrong).smallest_of(plain_job(add_every_feature)).command;
  };
  EXPECT_EQ(smallest([](const Case& c) { return c.ranks >= 3 && c.seq_len >= 40; }),
            " --ranks 3 --seq-len 42 --heads 1 --head-dim 8");
  EXPECT_EQ(smallest([](const Case& c) { return c.seq_len % c.ranks != 0; }),
            " --ranks 2 --seq-len 5 --heads 1 --head-dim 8");
  EXPECT_EQ(smallest([](const Case& c) { return c.group() > 1 && c.kv_heads > 1; }),
            " --seq-len 2 --heads 4 --kv-heads 2 --head-dim 8");
  EXPECT_EQ(smallest([](const Case& c) { return c.documents.size() > 1 && c.ranks > 1; }),
            " --ranks 2 --seq-len 4 --heads 1 --head-dim 8 --documents 2,2");
  EXPECT_EQ(
      smallest([](const Case& c) { return c.edges.window > 0 && c.edges.window < c.seq_len; }),
      " --seq-len 4 --heads 1 --head-dim 8 --window 2");
  EXPECT_EQ(smallest([](const Case& c) { return c.real_keys(c.batch - 1) < c.seq_len; }),
            " --seq-len 2 --heads 1 --head-dim 8 --mask padding-causal --lengths 1");
  EXPECT_EQ(smallest([](const Case& c) { return c.groups > 1 && c.dout_scale < 1; }),
            " --seq-len 2 --heads 1 --head-dim 8 --backward --dout-scale 1e-06 --groups 2");
}

void add_every_option_of_inference(Case& c) {
  c.head_dim = 576;
  c.value_dim = 512;
  c.latent = true;
  c.kv_dtype = DType::fp8;
  c.documents = {37, 11, 48};
  c.query_documents = {9, 11, 30};
  c.query_len = 50;
  c.edges = {
      .window_size = {30, -1}, .chunk = 20, .block_causal = 12, .align = CausalAlign::top_left};
}

TEST(Shrinking, KeepsTheMaskOrCacheThatTheBugNeeds) {
  const auto smallest = [](const std::function<bool(const Case&)>& is_wrong) {
    return wrong_when(is_wrong).smallest_of(plain_job(add_every_option_of_inference)).command;
  };
  EXPECT_EQ(smallest([](const Case&) { return true; }), " --seq-len 2 --heads 1 --head-dim 8");
  EXPECT_EQ(smallest([](const Case& c) { return c.edges.has_window(); }),
            " --seq-len 2 --heads 1 --head-dim 8 --window 2");
  EXPECT_EQ(smallest([](const Case& c) { return c.edges.left() != c.edges.right(); }),
            " --seq-len 2 --heads 1 --head-dim 8 --window-size 1,-1");
  EXPECT_EQ(smallest([](const Case& c) { return c.edges.chunk > 2 && c.edges.chunk < c.seq_len; }),
            " --seq-len 4 --heads 1 --head-dim 8 --chunk 3");
  EXPECT_EQ(smallest([](const Case& c) { return c.edges.block_causal > 1; }),
            " --seq-len 2 --heads 1 --head-dim 8 --block-causal 2");
  EXPECT_EQ(smallest([](const Case& c) {
              return c.edges.align == CausalAlign::top_left && c.query_len < c.seq_len;
            }),
            " --seq-len 4 --query-len 2 --heads 1 --head-dim 8 --causal-align top-left");
  EXPECT_EQ(smallest([](const Case& c) {
              return c.query_documents.size() > 1 && c.query_len < c.seq_len;
            }),
            " --seq-len 4 --query-len 2 --heads 1 --head-dim 8 --documents 2,2 "
            "--query-documents 1,1");
  EXPECT_EQ(smallest([](const Case& c) { return c.latent && c.value_dim < c.head_dim; }),
            " --seq-len 2 --heads 1 --head-dim 16 --value-dim 8 --latent");
  EXPECT_EQ(smallest([](const Case& c) { return c.has_fp8_kv() && c.kv_heads > 1; }),
            " --seq-len 2 --heads 2 --head-dim 8 --kv-dtype fp8");
  EXPECT_EQ(smallest([](const Case& c) { return c.head_dim > 256; }),
            " --seq-len 2 --heads 1 --head-dim 264");
}

TEST(Shrinking, KeepsThePatternThatShowsTheBug) {
  Function function{[](const Job& job) {
    return wrong_out_if(std::ranges::count(job.checking.patterns, Pattern::needle) > 0);
  }};
  Job job = plain_job();
  job.checking.patterns = {Pattern::random, Pattern::peaked, Pattern::needle};
  function.validate({job});
  EXPECT_EQ(function.diagnosed.at(0).checking.patterns, std::vector{Pattern::needle});
}

TEST(Shrinking, FindsALengthThatTheFunctionSupportsOnFewerRanks) {
  Function function{[](const Job& job) {
    if (job.c.seq_len % (8 * job.c.ranks) != 0) return ended(Outcome::unsupported);
    return wrong_out_if(job.c.ranks >= 3);
  }};
  EXPECT_EQ(function.smallest_of(plain_job()).command,
            " --ranks 3 --seq-len 24 --heads 1 --head-dim 8");
}

TEST(Shrinking, DoesNotSlipToSizesThatWereNeverSupported) {
  Function function = wrong_when([](const Case& c) {
    const bool is_unsupported = c.seq_len % (2 * c.ranks) != 0 || c.heads % c.ranks != 0;
    return is_unsupported || (c.batch > 1 && c.ranks > 1);
  });
  EXPECT_EQ(function.smallest_of(plain_job([](Case& c) { c.batch = 4; })).command,
            " --ranks 2 --seq-len 4 --batch 2 --heads 2 --head-dim 8");
}

TEST(Shrinking, DoesNotSlipToAnotherFailure) {
  const Result wrong_dk = wrong_in({TensorId::dk});
  const Result crash = ended(Outcome::crashed, "KeyError at mine.py:12");
  const std::pair<Result, Result> pairs[] = {
      {wrong_dk, crash},
      {wrong_dk, wrong_in({TensorId::dq})},
      {wrong_dk, wrong_in({TensorId::out, TensorId::dk})},
      {wrong_in({TensorId::out, TensorId::dk}), wrong_dk},
      {wrong_dk, ended(Outcome::wrong, "shape of out")},
      {crash, ended(Outcome::crashed, "KeyError at mine.py:30")},
      {ended(Outcome::hung, "at mine.py:12"), ended(Outcome::crashed, "at mine.py:12")},
  };
  for (const auto& pair : pairs) {
    Function function{
        [&](const Job& job) { return job.c.seq_len < 64 ? pair.second : pair.first; }};
    EXPECT_EQ(function.smallest_of(plain_job()).c.seq_len, 64);
  }
}

TEST(Shrinking, KeepsTheLastCaseThatFailedTwice) {
  Function function;
  function.rule = [&](const Job& job) {
    const auto is_this = [&](const Job& other) { return other.c == job.c; };
    return wrong_out_if(job.c.ranks > 1 || std::ranges::none_of(function.searched, is_this));
  };
  const Smallest smallest = function.smallest_of(plain_job());
  EXPECT_EQ(smallest.c.ranks, 4);
  EXPECT_EQ(smallest.c.seq_len, 8);
}

TEST(Shrinking, KeepsACaseThatNeedsItsFile) {
  Function function{[](const Job& job) { return wrong_out_if(!job.checking.inputs.empty()); }};
  Job job = plain_job();
  job.checking = {.patterns = {Pattern::file}, .inputs = "inputs.safetensors"};
  EXPECT_EQ(function.smallest_of(job).c, job.c);
}

TEST(Shrinking, TakesFewTriesIfEachHangs) {
  Function everywhere{[](const Job&) { return ended(Outcome::hung); }};
  EXPECT_EQ(everywhere.smallest_of(plain_job()).command, " --seq-len 2 --heads 1 --head-dim 8");
  EXPECT_LE(everywhere.searched.size(), 3);

  // Every hang counts against the limit, even one at another place, which is no progress.
  Function anywhere{[](const Job& job) { return ended(Outcome::hung, flags_of(job)); }};
  anywhere.validate({plain_job(add_every_feature)});
  EXPECT_LE(anywhere.searched.size(), 13);
}

TEST(Shrinking, BeginsNoTryAfterItsTime) {
  const Result failure = wrong_when([](const Case&) { return true; }).run(plain_job());
  const auto try_job = [](const Job&, Diagnose) -> Result { throw std::logic_error("tried"); };
  const Shrunk shrunk =
      shrink(failure, failure_signs(failure), {.work = 99, .seconds = -1}, try_job);
  EXPECT_EQ(shrunk.smallest.job.c, failure.job.c);
}

TEST(Shrinking, TakesFewTriesFromTheLargestSizes) {
  Function function = wrong_when([](const Case& c) { return c.documents.size() >= 3; });
  const Smallest smallest = function.smallest_of(plain_job([](Case& c) {
    c.ranks = 512;
    c.heads = c.kv_heads = kMaxHeads;
    c.seq_len = kMaxLength;
    c.documents.assign(kMaxDocuments, kMaxLength / kMaxDocuments);
  }));
  EXPECT_EQ(smallest.command, " --seq-len 6 --heads 1 --head-dim 8 --documents 2,2,2");
}

// It draws a case, and a bug that needs some of the case's switches and each of its sizes
// to reach a threshold.
class ShrinkingAnyBug : public testing::Test {
 protected:
  int64_t drawn(int64_t least, int64_t most) { return least + engine_() % (most - least + 1); }
  bool is_drawn() { return drawn(0, 1) == 1; }

  void draw_fields(Case& c) {
    c.ranks = static_cast<int>(drawn(1, 8));
    c.seq_len = 2 * c.ranks * drawn(1, 12);
    if (is_drawn()) c.seq_len += drawn(1, 7);
    if (is_drawn()) c.query_len = drawn(2 * c.ranks, 99);
    c.batch = drawn(1, 4);
    c.kv_heads = drawn(1, 8);
    c.heads = c.kv_heads * drawn(1, 4);
    c.head_dim = 8 * drawn(1, 16);
    c.mask = static_cast<Mask>(drawn(0, 3));
    for (int64_t row = 0; is_padded(c.mask) && row < c.batch; ++row)
      c.lengths.push_back(drawn(1, c.seq_len));
    for (int64_t room = drawn(0, 1) * c.seq_len; room > 0; room -= c.documents.back())
      c.documents.push_back(drawn(1, room));
    if (is_drawn()) c.edges.window = drawn(2, 40);
    c.alibi = is_drawn();
    c.backward = is_drawn();
    c.strided = is_drawn();
    c.micro_batches = static_cast<int>(drawn(1, 3));
    draw_newer_fields(c);
  }

  void draw_newer_fields(Case& c) {
    if (c.edges.window == 0 && is_drawn()) c.edges.window_size = {drawn(-1, 20), drawn(-1, 20)};
    if (is_drawn()) c.edges.chunk = drawn(1, 40);
    if (is_drawn()) c.edges.block_causal = drawn(1, 40);
    if (is_drawn()) c.edges.align = CausalAlign::top_left;
    if (!c.documents.empty() && c.seq_len > 4 * c.ranks && is_drawn()) {
      for (const int64_t length : c.documents)
        c.query_documents.push_back(drawn((length + 1) / 2, length));
      c.query_len = std::reduce(c.query_documents.begin(), c.query_documents.end());
    }
    c.latent = !c.backward && is_drawn();
    if (!c.backward && is_drawn()) c.kv_dtype = DType::fp8;
  }

  MaskEdges draw_least_edges(const MaskEdges& edges) {
    const auto up_to = [&](int64_t size) { return size > 1 && is_drawn() ? drawn(2, size) : 0; };
    MaskEdges least{.window = up_to(edges.window),
                    .chunk = up_to(edges.chunk),
                    .block_causal = up_to(edges.block_causal)};
    const auto [left, right] = edges.window_size;
    if (left > 0 && right > 0 && is_drawn()) least.window_size = {drawn(1, left), drawn(1, right)};
    if (is_drawn()) least.align = edges.align;
    return least;
  }

  // The bug strikes every case that is at least this large, and has these switches on.
  Case draw_thresholds(const Case& c) {
    return {.ranks = static_cast<int>(drawn(1, c.ranks)),
            .seq_len = drawn(1, std::max<int64_t>(c.seq_len - 16, 1)),
            .batch = drawn(1, c.batch),
            .kv_heads = drawn(1, c.kv_heads),
            .head_dim = 8 * drawn(1, c.head_dim / 8),
            .kv_dtype = is_drawn() ? c.kv_dtype : std::nullopt,
            .latent = c.latent && is_drawn(),
            .edges = draw_least_edges(c.edges),
            .alibi = c.alibi && is_drawn(),
            .backward = c.backward && is_drawn(),
            .micro_batches = static_cast<int>(drawn(1, c.micro_batches))};
  }

 private:
  std::mt19937_64 engine_{1};
};

// These are all but the length, whose least value depends on what the ranks divide.
std::vector<int64_t> sizes_of(const Case& c) {
  return {c.ranks,
          c.batch,
          c.kv_heads,
          c.head_dim,
          c.edges.window,
          c.alibi,
          c.backward,
          c.micro_batches,
          c.edges.window_size.left,
          c.edges.window_size.right,
          c.edges.chunk,
          c.edges.block_causal,
          c.edges.align == CausalAlign::top_left,
          c.latent,
          c.has_fp8_kv()};
}

TEST_F(ShrinkingAnyBug, EndsAtItsThresholdsAndTriesOnlyValidCasesOnce) {
  for (int round = 0; round < 200 && !HasFailure(); ++round) {
    const Job job = plain_job([&](Case& c) { draw_fields(c); });
    const Case least = draw_thresholds(job.c);
    Function function = wrong_when([&](const Case& c) {
      return c.seq_len >= least.seq_len &&
             std::ranges::equal(sizes_of(c), sizes_of(least), std::greater_equal());
    });
    const Smallest smallest = function.smallest_of(job);
    const Case& c = smallest.c;
    SCOPED_TRACE(flags_of(job) + " became" + smallest.command);

    EXPECT_EQ(sizes_of(c), sizes_of(least));
    EXPECT_GE(c.seq_len, least.seq_len);
    EXPECT_LT(c.seq_len, std::max(least.seq_len, chunk_count(c)) + chunk_count(c));
    EXPECT_TRUE(c.mask == Mask::causal && c.documents.empty() && !c.strided);
    EXPECT_TRUE(c.query_len == c.seq_len && c.heads == c.kv_heads);

    std::set<std::string> tried = {flags_of(job)};
    for (const Job& one : function.searched) {
      EXPECT_EQ(why_invalid(one.c), std::nullopt);
      EXPECT_TRUE(tried.insert(flags_of(one)).second);
    }
  }
}

TEST_F(ShrinkingAnyBug, KeepsOnlyTheQueryDocumentsThatItNeeds) {
  for (int tested = 0; tested < 100 && !HasFailure();) {
    const Job job = plain_job([&](Case& c) { draw_fields(c); });
    if (job.c.query_documents.empty() || job.c.query_len == job.c.seq_len) continue;
    ++tested;
    const int64_t least = drawn(1, std::ssize(job.c.query_documents));
    Function function = wrong_when([&](const Case& c) {
      return std::ssize(c.query_documents) >= least && c.query_len < c.seq_len;
    });
    const Smallest smallest = function.smallest_of(job);
    SCOPED_TRACE(flags_of(job) + " became" + smallest.command);

    EXPECT_EQ(std::ssize(smallest.c.query_documents), least);
    EXPECT_LE(smallest.c.seq_len, 2 * least + 3);  // Sizes that were even stay so.
    EXPECT_EQ(smallest.c.ranks, 1);
    EXPECT_EQ(smallest.c.edges, MaskEdges{});
  }
}

}  // namespace
}  // namespace ringbench::made_up
