// A Checker reads the files of `ringbench check` under its flags, and has them judged. To explain a
// failure it also reads them under other flags, since a flag that was left out is a likelier cause
// than a bug.
#pragma once

#include "tool/check/judgement.hpp"
#include "tool/check/reading/read_files.hpp"
#include "tool/cli/capture_options.hpp"

namespace ringbench {

class Checker {
 public:
  Checker(const std::vector<std::string>& paths, const Options& options, int threads);

  struct Outcome {
    Result result;
    std::vector<TensorId> used;  // These are the tensors of the files that count.
  };

  // A file that changes meanwhile is refused, whatever the verdict would have been.
  Outcome check() const;

  const TensorSet& tensors() const { return tensors_; }

 private:
  Outcome outcome() const;
  std::function<void()> make_poll() const;
  FilesAsRead read(const InputFile& file, const Options& options) const;
  Judgement judged(const FilesAsRead& files, double diagnosis_seconds) const;
  std::optional<Judgement> judged_with(Layout layout, const Options& options,
                                       double diagnosis_seconds) const;
  std::optional<std::string> blame_layout(const InputFile& file) const;
  std::optional<std::vector<std::string>> blame_dtype(const InputFile& file, DType dtype) const;
  Judgement judge_and_explain(const InputFile& file, const FilesAsRead& files) const;

  Capture capture_;
  CaptureOptions given_;
  ReadingFlags flags_;
  TensorSet tensors_;
  Options options_;
  std::optional<Layout> given_layout_;
  int threads_;
};

}  // namespace ringbench
