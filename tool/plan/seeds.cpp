#include "tool/plan/seeds.hpp"

#include <cmath>

#include "kernels/random.hpp"

namespace ringbench {

uint64_t random_key(const Case& c, std::string_view purpose) {
  uint64_t key = c.seed;
  for (const char letter : purpose) key = derive(key, letter);
  return key;
}

Dropout dropout_of(const Case& c) {
  return {random_key(c, "dropout"), static_cast<uint32_t>(std::ceil(c.dropout * UINT32_MAX)),
          static_cast<float>(1 / (1 - c.dropout))};
}

}  // namespace ringbench
