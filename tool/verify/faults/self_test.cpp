#include "tool/verify/faults/self_test.hpp"

#include "tool/problem/fail.hpp"
#include "tool/verify/faults/faults.hpp"

namespace ringbench {
namespace {

// There is no mask unless the fault needs one: a causal mask's first rows have so few keys that
// they show nearly any fault, whatever the length.
Case staged(Case c, Stage stage) {
  const int64_t length = c.seq_len;
  c.algorithm = "ring";
  c.mask = Mask::none;
  c.heads = c.kv_heads = 1;
  switch (stage) {
    case Stage::ring:
      break;
    case Stage::striped:
      c.algorithm = "striped";
      [[fallthrough]];
    case Stage::causal_ring:
      c.mask = Mask::causal;
      break;
    case Stage::window:
      c.window = length / 4;
      break;
    case Stage::documents:
      c.documents = {length / 2 + 1, length - length / 2 - 1};
      break;
    case Stage::padding:
      c.mask = Mask::padding;
      c.lengths = {length - 1};
      break;
    case Stage::uneven:
      c.seq_len = c.query_len = length % c.ranks == 0 ? length + 1 : length;
      break;
    case Stage::short_decode:
      c.algorithm = "tree";
      c.query_len = 1;
      c.window = std::min<int64_t>(length / 4, 1024);
      break;
    case Stage::groups:
      c.heads = 4;
      c.kv_heads = 2;
      break;
    case Stage::sinks:
      c.sinks = true;
      break;
    case Stage::rotary:
      c.layer = {.dim = c.head_dim, .rotary = true, .auto_shard_seq = false};
      c.packing = Packing::qkvpacked;
      break;
    case Stage::backward:
      c.backward = true;
      break;
  }
  return c;
}

// What a long run keeps of all four patterns. Any that it leaves out could only catch more.
std::vector<Pattern> thinned(const std::vector<Pattern>& patterns, Stage stage) {
  using enum Pattern;
  if (patterns != std::vector{random, peaked, needle, uniform}) return patterns;
  return stage == Stage::striped ? std::vector{random, needle, uniform}
                                 : std::vector{random, needle};
}

void require_room(const Case& c) {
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
  for (const auto& [c, checking] : bases) {
    require_room(c);
    for (const Fault& fault : faults()) {
      Job job{staged(c, fault.stage), checking};
      if (c.seq_len > kLongestWholeSelfTest) {
        job.checking.only_checked_rows = true;
        job.checking.patterns = thinned(checking.patterns, fault.stage);
      }
      if (job.c.layer) job.checking.patterns = {Pattern::random};
      if (jobs.empty() || jobs.back().c != job.c) jobs.push_back(job);
      job.checking.fault = fault.name;
      jobs.push_back(job);
    }
  }
  return jobs;
}

}  // namespace ringbench
