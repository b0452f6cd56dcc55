#include "tool/cli/defaults.hpp"

#include "tool/base/lists.hpp"
#include "tool/cli/values.hpp"

namespace ringbench {

Defaults validate_defaults(DeviceKind device, int units) {
  using enum Pattern;
  // 301 tokens divide by no usual rank count or tile size. Many functions take only lengths that
  // twice the rank count divides, as it usually does 384.
  return {.ranks = {device == DeviceKind::cuda && units > 1 ? units : 4},
          .seq_lens = {301},
          .patterns = {random, peaked, needle, uniform},
          .with_one_rank = true,
          .impl_seq_lens = {384}};
}

Defaults self_test_defaults(DeviceKind device, int units) {
  // Small heads and few rows: a fault that shows in these shows in more.
  return {.ranks = {8},
          .seq_lens = {1024},
          .patterns = validate_defaults(device, units).patterns,
          .reference_seconds = 0.05,
          .head_dim = 16,
          .self_test = true};
}

Defaults sweep_defaults(DeviceKind device, int units) {
  constexpr int kMostCpuRanks = 8;
  const bool cuda = device == DeviceKind::cuda;
  const int most = cuda ? units : std::min(units, kMostCpuRanks);
  std::vector<int64_t> ranks = parse_counts("ranks", text("1:{}", most), kMaxRanks);
  add_once<int64_t>(ranks, most);
  const std::vector<int64_t> lens = parse_counts("seq-len", cuda ? "8k:128k" : "1k:4k", kMaxLength);
  return {.baseline = true,
          .ranks = ranks,
          .seq_lens = lens,
          // The timed inputs come last, so that they are still loaded and warm.
          .patterns = {Pattern::needle, Pattern::random},
          .reference_seconds = 0.25,
          .impl_seq_lens = lens,
          .algorithms_beside_impl = true};
}

}  // namespace ringbench
