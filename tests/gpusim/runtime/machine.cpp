#include "tests/gpusim/runtime/machine.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <sstream>

#include "tests/gpusim/fault.hpp"
#include "tests/gpusim/ptx/syntax.hpp"

namespace gpusim {
namespace {

// T4, A100, A10, L40S, H100 and B200.
constexpr Chip kChips[] = {{75, 40, 65536},   {80, 108, 166912}, {86, 72, 101376},
                           {89, 142, 101376}, {90, 132, 232448}, {100, 148, 232448}};

[[noreturn]] void refuse(const char* variable, const char* expected) {
  report(std::string(variable) + "=" + std::getenv(variable) + " is not " + expected);
  std::_Exit(EXIT_FAILURE);
}

Chip choose_chip() {
  const auto architecture = static_cast<int>(setting("RINGBENCH_SIM_ARCH", 80));
  const Chip* known = std::ranges::find(kChips, architecture, &Chip::architecture);
  if (known == std::end(kChips)) refuse("RINGBENCH_SIM_ARCH", "75, 80, 86, 89, 90 or 100");
  Chip chip = *known;
  chip.multiprocessors = static_cast<int>(setting("RINGBENCH_SIM_SMS", chip.multiprocessors));
  return chip;
}

Defect choose_defect() {
  const char* word = std::getenv("RINGBENCH_SIM_WGMMA");
  if (word == nullptr) return Defect::none;
  for (const auto& [name, defect] :
       {std::pair("wrong", Defect::wrong), std::pair("fault", Defect::fault),
        std::pair("hang", Defect::hang), std::pair("additions", Defect::additions)}) {
    if (std::string_view(word) == name) return defect;
  }
  refuse("RINGBENCH_SIM_WGMMA", "wrong, fault, hang or additions");
}

// As nvidia-smi prints it.
std::string uuid_text(int gpu) {
  const cudaUUID_t uuid = uuid_of(gpu);
  std::string text = "GPU";
  for (int i = 0; i < 16; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    for (const int shift : {4, 0}) text += "0123456789abcdef"[uuid.bytes[i] >> shift & 15];
  }
  return text;
}

// A GPU is named by its number or by the start of its UUID.
std::optional<int> find_gpu(const std::string& name, int count) {
  for (int gpu = 0; gpu < count; ++gpu) {
    if (name == std::to_string(gpu)) return gpu;
    if (name.size() > 4 && uuid_text(gpu).starts_with(name)) return gpu;
  }
  return std::nullopt;
}

// As in CUDA, the list ends at the first name that is not a GPU's, and a repeat voids it.
std::vector<int> visible_gpus(int count) {
  std::vector<int> gpus;
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) {
    for (int gpu = 0; gpu < count; ++gpu) gpus.push_back(gpu);
    return gpus;
  }
  std::istringstream names(list);
  for (std::string name; std::getline(names, name, ',');) {
    const std::optional<int> gpu = find_gpu(name, count);
    if (!gpu) break;
    if (std::ranges::count(gpus, *gpu) > 0) return {};
    gpus.push_back(*gpu);
  }
  return gpus;
}

}  // namespace

uint64_t setting(const char* variable, uint64_t fallback) {
  const char* text = std::getenv(variable);
  if (text == nullptr) return fallback;
  const std::optional<uint64_t> value = parse_literal(text);
  if (!value || text[0] == '-') refuse(variable, "a whole number");
  return *value;
}

const Machine& machine() {
  static const Machine instance{
      .chip = choose_chip(),
      .has_driver = setting("RINGBENCH_SIM_DRIVER", 1) != 0,
      .memory_bytes = setting("RINGBENCH_SIM_MEMORY", uint64_t{16} << 30),
      .seed = setting("RINGBENCH_SIM_SEED", 0),
      .defect = choose_defect(),
      .gpus = visible_gpus(static_cast<int>(setting("RINGBENCH_SIM_GPUS", 4)))};
  return instance;
}

cudaUUID_t uuid_of(int gpu) {
  cudaUUID_t uuid{};
  for (int i = 0; i < 16; ++i) uuid.bytes[i] = static_cast<char>(0xa0 + gpu + 37 * i);
  return uuid;
}

}  // namespace gpusim
