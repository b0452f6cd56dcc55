#include "tests/gpusim/runtime/kernels.hpp"

#include "tests/gpusim/ptx/decoder.hpp"
#include "tests/gpusim/runtime/api.hpp"

namespace gpusim {
namespace {

// Filled before main. Never destroyed: a kernel may still be running when the process exits.
std::map<const void*, Kernel>& kernels() {
  static auto* const instance = new std::map<const void*, Kernel>;
  return *instance;
}

std::mutex counters_mutex;
std::optional<std::vector<KernelCounters>> launches;

}  // namespace

const Entry& Kernel::entry() {
  const std::scoped_lock lock(mutex_);
  if (!entry_) {
    entry_ = find_entry(fat_binary_, name_);
    entry_->shared_start = machine().chip.architecture >= 90 ? kReservedSharedBytes : 0;
  }
  return *entry_;
}

const Program& Kernel::program() {
  const std::scoped_lock lock(mutex_);
  if (!program_) program_ = decode(entry());
  return *program_;
}

int Kernel::dynamic_shared_limit() {
  const std::scoped_lock lock(mutex_);
  const int unasked = kDefaultSharedBytes - static_cast<int>(entry().shared.bytes);
  return opted_in_.try_emplace(current_device(), unasked).first->second;
}

void Kernel::set_dynamic_shared_limit(int bytes) {
  const std::scoped_lock lock(mutex_);
  const Chip& chip = machine().chip;
  if (bytes < 0 || bytes + int64_t{entry().shared.bytes} > chip.shared_bytes) {
    fail(cudaErrorInvalidValue,
         "shared-memory limit: %d dynamic and %u static bytes exceed the %d of sm_%d; in %s", bytes,
         entry().shared.bytes, chip.shared_bytes, chip.architecture, entry().name.c_str());
  }
  opted_in_[current_device()] = bytes;
}

void register_kernel(const void* host_function, const void* fat_binary, const char* name) {
  kernels().try_emplace(host_function, fat_binary, name);
}

Kernel& find_kernel(const void* host_function) {
  const auto found = kernels().find(host_function);
  if (found == kernels().end()) {
    fail(cudaErrorInvalidDeviceFunction, "%p is not a kernel", host_function);
  }
  const Entry& entry = found->second.entry();
  const int chip = machine().chip.architecture;
  if (entry.only_that_architecture ? entry.architecture != chip : entry.architecture > chip) {
    give_up(cudaErrorNoKernelImageForDevice);
  }
  return found->second;
}

std::vector<std::string> unmodelled_forms() {
  std::vector<std::string> forms;
  for (auto& [host_function, kernel] : kernels()) {
    for (const std::string& form : kernel.program().unmodelled) {
      forms.push_back(form + " in " + kernel.entry().name);
    }
  }
  return forms;
}

void record_counters(KernelCounters launch) {
  const std::scoped_lock lock(counters_mutex);
  if (launches) launches->push_back(std::move(launch));
}

void reset_counters() {
  const std::scoped_lock lock(counters_mutex);
  launches.emplace();
}

std::vector<KernelCounters> counters() {
  const std::scoped_lock lock(counters_mutex);
  return launches.value_or(std::vector<KernelCounters>());
}

}  // namespace gpusim
