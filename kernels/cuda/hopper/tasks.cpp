#include "kernels/cuda/hopper/tasks.hpp"

#include <algorithm>

namespace ringbench::cuda {
namespace {

constexpr int64_t kMostPartsOfATask = 16;
// This bounds the scratch memory for the parts' results, to 27 MiB on an H100.
constexpr int64_t kMostWavesOfParts = 3;

int64_t most_parts_of_a_task(int64_t tiles) {
  return std::min(tiles / kShortestPart, kMostPartsOfATask);
}

// The time that the last `tasks` tasks take, in tiles. The two costs are estimates from the bytes
// that are moved, and have not been measured.
double time_of_last_wave(int64_t tasks, int64_t tiles, int64_t parts, int64_t blocks) {
  constexpr double kStartAndEnd = 1.0;
  constexpr double kJoiningAPart = 0.4;
  const auto waves = static_cast<double>(ceil_div(tasks * parts, blocks));
  const double joining = parts > 1 ? kJoiningAPart * static_cast<double>(parts) : 0.0;
  return waves * (static_cast<double>(ceil_div(tiles, parts)) + kStartAndEnd) + joining;
}

}  // namespace

int64_t most_parts(const Schedule& schedule, int64_t tiles, int64_t most_blocks) {
  const int64_t of_a_task = most_parts_of_a_task(tiles);
  if (of_a_task < 2) return 0;
  return std::min(schedule.blocks() * of_a_task, kMostWavesOfParts * most_blocks);
}

TaskList cut_last_wave(const Schedule& schedule, int64_t tiles, int64_t blocks) {
  const int64_t last_wave = schedule.blocks() % blocks;
  const auto time = [&](int64_t parts) {
    return time_of_last_wave(last_wave, tiles, parts, blocks);
  };
  int64_t best = 1;
  for (int64_t parts = 2; parts <= most_parts_of_a_task(tiles); ++parts) {
    if (last_wave * parts <= kMostWavesOfParts * blocks && time(parts) < time(best)) best = parts;
  }
  const int64_t whole = best == 1 ? schedule.blocks() : schedule.blocks() - last_wave;
  return {.schedule = schedule,
          .whole = static_cast<uint32_t>(whole),
          .parts = static_cast<uint32_t>(best)};
}

}  // namespace ringbench::cuda
