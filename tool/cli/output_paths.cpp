#include "tool/cli/output_paths.hpp"

#include <filesystem>

#include "tool/cli/impl_names.hpp"
#include "tool/formats/files.hpp"
#include "tool/impl/impl_name.hpp"

namespace ringbench {
namespace {

struct OutputPath {
  std::string_view flag;
  OutputKind kind;
  std::string path;
};

std::vector<OutputPath> output_paths_of(const Options& options, OutputKind json_kind) {
  using enum OutputKind;
  const OutputKind page_kind = json_kind == advice ? advice_page : html;
  const std::initializer_list<std::pair<std::string_view, OutputKind>> kinds_by_flag = {
      {"json", json_kind}, {"save", tensors}, {"save-inputs", tensors}, {"trace", trace},
      {"html", page_kind}, {"csv", csv},      {"markdown", markdown}};
  std::vector<OutputPath> outputs;
  for (const auto& [flag, kind] : kinds_by_flag) {
    if (const auto path = options.word(flag)) outputs.push_back({flag, kind, *path});
  }
  return outputs;
}

// A name that promises another format would mislead whoever reads the file next.
void require_fitting_name(const OutputPath& output) {
  using enum OutputKind;
  const std::string name = canonical(output.path);
  if ((output.kind == tensors || output.kind == trace) && is_standard_output(output.path))
    refuse("--{} needs a file's name", output.flag);
  for (const std::string_view ending : {".npz", ".npy", ".pt", ".pth"}) {
    if (output.kind == tensors && name.ends_with(ending))
      refuse("--{} writes safetensors, not {}; end the name in .safetensors", output.flag, ending);
  }
  for (const std::string_view ending : {".npz", ".npy", ".safetensors"}) {
    if (output.kind != tensors && name.ends_with(ending) && !has_contents(output.path))
      refuse("--{} writes no tensors, so its file cannot end in {}", output.flag, ending);
  }
  const bool is_report = output.kind == html || output.kind == advice_page || output.kind == csv ||
                         output.kind == markdown;
  if (is_report && name.ends_with(".json")) {
    refuse("--{} names the file to write, and {} looks like results; use another name", output.flag,
           quote(output.path));
  }
}

void require_not_an_input(const OutputPath& output, const std::vector<std::string>& inputs) {
  namespace fs = std::filesystem;
  // The shell may have opened standard output on an input.
  const std::string written = output.path == "-" ? "/dev/stdout" : output.path;
  std::error_code ignored;
  const fs::path folder = fs::absolute(written, ignored).parent_path();
  for (const std::string& input : inputs) {
    if (fs::is_regular_file(input, ignored) && same_file(written, input)) {
      refuse("--{} would overwrite {}, which is an input; use another file", output.flag,
             quote(input));
    }
    if (output.kind == OutputKind::tensors && fs::equivalent(folder, input, ignored)) {
      refuse("--{} would write among the input tensors in {}; use another folder", output.flag,
             quote(input));
    }
  }
}

void require_distinct(const OutputPath& first, const OutputPath& second) {
  if (same_file(first.path, "/dev/null") && !is_standard_output(first.path)) return;
  if (same_file(first.path, second.path) ||
      (is_standard_output(first.path) && is_standard_output(second.path))) {
    refuse("--{} and --{} both name {}; use another file", first.flag, second.flag,
           quote(second.path));
  }
}

void require_own_kind(const OutputPath& output) {
  if (!has_contents(output.path)) return;
  const std::optional<OutputKind> found = output_kind_of(output.path);
  if (found == output.kind) return;
  std::string what = text("not {} from ringbench", description_of(output.kind));
  if (found) what = text("{} and not {}", description_of(*found), description_of(output.kind));
  refuse("--{} would overwrite {}, which is {}; name another file, or remove that one first",
         output.flag, quote(output.path), what);
}

}  // namespace

std::vector<std::string> input_paths_of(const Options& options) {
  std::vector<std::string> paths;
  for (const std::string_view flag :
       {"inputs", "config", "model", "hardware", "results", "expect", "nccl"}) {
    if (const auto path = options.word(flag)) paths.push_back(*path);
  }
  for (const std::string& name : impl_names(options)) {
    const ImplName impl = parse_impl_name(name);
    if (!impl.is_built_in) paths.push_back(impl.source);
  }
  return paths;
}

void require_safe_outputs(const Options& options, OutputKind json_kind,
                          std::vector<std::string> other_inputs) {
  std::vector<std::string> inputs = std::move(other_inputs);
  std::ranges::move(input_paths_of(options), std::back_inserter(inputs));
  const std::vector<OutputPath> outputs = output_paths_of(options, json_kind);
  for (size_t i = 0; i < outputs.size(); ++i) {
    require_not_an_input(outputs[i], inputs);
    require_fitting_name(outputs[i]);
    for (size_t earlier = 0; earlier < i; ++earlier) require_distinct(outputs[earlier], outputs[i]);
    require_own_kind(outputs[i]);
  }
  for (const OutputPath& output : outputs) require_writable(output.path);
}

}  // namespace ringbench
