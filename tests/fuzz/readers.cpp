// libFuzzer's entry: any bytes are either refused as bad input, or tensors that can be read in
// full.
#include <cstdlib>

#include "tool/formats/tensor_file.hpp"
#include "tool/problem/errors.hpp"

namespace ringbench {
namespace {

// The furthest element, which the sanitizer sees if the shape claims more than the bytes hold.
double last_element(const StoredTensor& tensor) {
  if (tensor.type == Stored::other || std::ranges::count(tensor.shape, 0) > 0) return 0;
  int64_t index = 0;
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    index += (tensor.shape[axis] - 1) * tensor.stride(axis);
  }
  if (index >= std::ssize(tensor.bytes)) std::abort();
  return tensor.at(index);
}

void read(std::string_view content) {
  try {
    const TensorFile file = parse_tensor_file(content, "q.npy");
    for (const auto& [name, tensor] : file.tensors) {
      [[maybe_unused]] const volatile double element = last_element(tensor);
    }
  } catch (const Error& error) {
    if (error.code() != ExitCode::bad_input) throw;
  }
}

}  // namespace
}  // namespace ringbench

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ringbench::read({reinterpret_cast<const char*>(data), size});
  return 0;
}
