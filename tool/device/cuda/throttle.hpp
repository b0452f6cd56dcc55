// Asks the driver's management library whether a GPU is holding its clock back.
#pragma once

#include <string>

namespace ringbench::cuda {

class Throttle {
 public:
  explicit Throttle(const std::string& uuid);

  // For power or heat. False where the library is missing or will not say.
  bool active() const;

 private:
  void* gpu_ = nullptr;
  int (*reasons_)(void*, unsigned long long*) = nullptr;
};

}  // namespace ringbench::cuda
