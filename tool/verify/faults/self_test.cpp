#include "tool/verify/faults/self_test.hpp"

#include "tool/problem/fail.hpp"
#include "tool/verify/faults/faults.hpp"

namespace ringbench {
namespace {

// There is no mask unless the fault needs one: a causal mask's first rows have so few keys that
// they show nearly any fault, whatever the length.
Case case_for(Case c, Scenario scenario) {
  const int64_t length = c.seq_len;
  c.algorithm = "ring";
  c.mask = Mask::none;
  c.heads = c.kv_heads = 1;
  switch (scenario) {
    case Scenario::ring:
      break;
    case Scenario::striped:
      c.algorithm = "striped";
      [[fallthrough]];
    case Scenario::causal_ring:
      c.mask = Mask::causal;
      break;
    case Scenario::window:
      c.edges.window = length / 4;
      break;
    case Scenario::documents:
      c.documents = {length / 2 + 1, length - length / 2 - 1};
      break;
    case Scenario::window_size:
      c.edges.window_size = {.left = length / 4, .right = length / 8};
      break;
    case Scenario::chunks:  // The second document's runs are one token off the sequence's.
      c.edges.chunk = length / 3;
      c.documents = {c.edges.chunk + 1, length - c.edges.chunk - 1};
      break;
    case Scenario::block_causal:
      c.edges.block_causal = 4;
      break;
    case Scenario::query_documents:  // The last document has a cached prefix of one token.
      c.mask = Mask::causal;
      c.documents = {length - length / 4, length / 4};
      c.query_documents = {length / 4, length / 4 - 1};
      c.query_len = 2 * (length / 4) - 1;
      break;
    case Scenario::padding:
      c.mask = Mask::padding;
      c.lengths = {length - 1};
      break;
    case Scenario::uneven:
      if (length % c.ranks == 0) ++c.seq_len;
      c.query_len = c.seq_len;
      break;
    case Scenario::short_decode:
      c.algorithm = "tree";
      c.query_len = 1;
      c.edges.window = std::min<int64_t>(length / 4, 1024);
      break;
    case Scenario::dcp:
      c.algorithm = "dcp";
      c.query_len = 2;
      c.heads = c.ranks;
      break;
    case Scenario::groups:
      c.heads = 4;
      c.kv_heads = 2;
      break;
    case Scenario::sinks:
      c.sinks = true;
      break;
    case Scenario::rotary:
      c.layer = {.dim = c.head_dim, .rotary = true, .auto_shard_seq = false};
      c.packing = Packing::qkvpacked;
      break;
    case Scenario::fp8:
      c.heads = c.kv_heads = 2;
      c.kv_dtype = DType::fp8;
      break;
    case Scenario::latent:
      c.latent = true;
      c.value_dim = c.head_dim - ceil_div(c.head_dim, 9);  // DeepSeek has 512 of 576.
      break;
    case Scenario::causal_backward:  // The last hop is then the least part of the first keys' sums.
      c.mask = Mask::causal;
      [[fallthrough]];
    case Scenario::backward:
      c.backward = true;
      break;
  }
  return c;
}

// A long run keeps only some of the four default patterns. The others could only catch more.
std::vector<Pattern> patterns_when_long(const std::vector<Pattern>& patterns, Scenario scenario) {
  using enum Pattern;
  if (patterns != std::vector{random, peaked, needle, uniform}) return patterns;
  if (scenario == Scenario::striped) return {random, needle, uniform};  // It has bf16-accumulator.
  return {random, needle};
}

void require_large_enough(const Case& c) {
  if (c.ranks < 3) {
    refuse("--self-test needs --ranks 3 or more, not {}: fewer hide a ring's direction", c.ranks);
  }
  if (const int64_t shortest = 4 * int64_t{c.ranks}; c.seq_len < shortest) {
    refuse("--self-test on {} ranks needs --seq-len {} or more, not {}", c.ranks, shortest,
           c.seq_len);
  }
  if (c.head_dim % 2 != 0) {
    refuse("--self-test includes rotary embedding, so it needs an even --head-dim, not {}",
           c.head_dim);
  }
}

}  // namespace

std::vector<Job> self_test_jobs(const std::vector<Job>& bases) {
  std::vector<Job> jobs;
  for (const auto& [c, checking, added] : bases) {
    require_large_enough(c);
    for (const Fault& fault : faults()) {
      Job job{.c = case_for(c, fault.scenario), .checking = checking, .added = added};
      if (c.seq_len > kLongestWholeSelfTest) {
        job.checking.only_checked_rows = true;
        job.checking.patterns = patterns_when_long(checking.patterns, fault.scenario);
      }
      if (job.c.layer) job.checking.patterns = {Pattern::random};
      const bool needs_control = jobs.empty() || jobs.back().c != job.c;
      if (needs_control) jobs.push_back(job);
      job.checking.fault = fault.name;
      jobs.push_back(job);
    }
  }
  return jobs;
}

}  // namespace ringbench
