// Gives libFuzzer every parser of input. The first byte picks a parser. The rest must either be
// refused as bad input, or give something that can be used in full.
#include <cstdlib>

#include "tool/cli/capture_options.hpp"
#include "tool/cli/command_line.hpp"
#include "tool/cli/jobs.hpp"
#include "tool/formats/configs/hardware_json.hpp"
#include "tool/formats/configs/model_config.hpp"
#include "tool/formats/configs/suite.hpp"
#include "tool/formats/results/result_json.hpp"
#include "tool/formats/results/result_reader.hpp"
#include "tool/formats/tensors/file_range.hpp"
#include "tool/formats/tensors/tensor_file.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/report/csv.hpp"
#include "tool/report/document/html.hpp"
#include "tool/report/document/markdown.hpp"
#include "tool/report/sections/sections.hpp"

namespace ringbench {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

// Reading the last element lets the sanitizer see a shape that claims more than the bytes hold.
double last_element(const StoredTensor& tensor) {
  if (tensor.type == Stored::other || std::ranges::count(tensor.shape, 0) > 0) return 0;
  int64_t index = 0;
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    index += (tensor.shape[axis] - 1) * tensor.stride(axis);
  }
  require(index < std::ssize(tensor.bytes));
  return tensor.at(index);
}

void read_tensors(std::string_view content) {
  const std::string_view header = header_of_tensor_file(content);
  const TensorFile file = parse_tensor_file(content, "q.npy");
  for (const auto& [name, tensor] : file.tensors) {
    require(header.empty() || header.size() + tensor.bytes.size() <= content.size());
    // The sanitizer does not watch the shared memory that holds an inflated member.
    require(tensor.bytes.offset() + tensor.bytes.size() == tensor.bytes.range()->bytes().size());
    [[maybe_unused]] const volatile double element = last_element(tensor);
  }
  if (const auto record = capture_record_of(file, "rank0.safetensors")) {
    require(record->rank >= 0 && record->rank < record->ranks);
    options_to_check({.ranks = {*record}}, {});
  }
}

void make_jobs(const Options& options) {
  if (options.has("inputs") || options.has("model")) return;  // These would open files.
  const Defaults defaults{.ranks = {2}, .seq_lens = {301}, .patterns = {Pattern::random}};
  for (const Job& job : JobSet(options).jobs(defaults)) {
    const Case& c = job.c;
    if (why_unsupported(c)) continue;
    require(c.seq_len >= 1 && c.seq_len <= kMaxLength && c.ranks >= 1 && c.ranks <= kMaxRanks);
    require(c.heads % c.kv_heads == 0);
  }
}

void read_flags(std::string_view content) {
  const std::string line = text("ringbench validate {}", content);
  if (line.find('\0') != std::string::npos) return;  // No argument can hold one.
  make_jobs(invocation_of(kValidateCommand, parse_command_line(split(line, ' '))).options);
}

void read_suite(std::string_view content) {
  Suite suite = parse_suite(content, "the suite");
  suite.cases.push_back(suite.flags);
  for (const Suite::Flags& entries : suite.cases) {
    Options options;
    for (const auto& [key, value] : entries) options.set(require_flag(key, kRuns, "key"), value);
    make_jobs(options);
  }
}

void read_model(std::string_view content) {
  const Model model = parse_model(content, "the model").model;
  require(model.heads >= 1 && model.kv_heads >= 1 && model.head_dim >= 1);
}

// This reads all that parse_hardware does, and more.
void read_profile(std::string_view content) { parse_expected_hardware(content, "the profile"); }

void read_results(std::string_view content) {
  const std::vector<ResultFile> files = {{"r.json", parse_report(content, "the results")}};
  const Document document = document_of(files);
  require(!html_of(document).empty() && !markdown_of(document).empty() && !csv_of(files).empty());
}

// tests/fuzz/seeds.py numbers the parsers in this order.
constexpr std::array kParsers = {read_tensors, read_flags,   read_suite,
                                 read_model,   read_profile, read_results};

}  // namespace
}  // namespace ringbench

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace ringbench;
  if (size == 0) return 0;
  try {
    kParsers[data[0] % kParsers.size()]({reinterpret_cast<const char*>(data) + 1, size - 1});
  } catch (const Error& error) {
    if (error.code() != ExitCode::bad_input) throw;
  }
  return 0;
}
