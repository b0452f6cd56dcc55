#include "tool/verify/inputs_record.hpp"

#include "tool/formats/tensors/open_tensor_file.hpp"
#include "tool/problem/fail.hpp"
#include "tool/verify/input_file.hpp"

namespace ringbench {
namespace {

uint64_t form_of(const StoredTensor& stored) {
  return std::hash<std::string>()(text("{} [{}] [{}] {} {} {}", traits_of(stored.type).name,
                                       join(stored.shape), join(stored.strides), stored.big_endian,
                                       stored.column_major, stored.bytes.offset()));
}

const StoredTensor& whole_tensor(const InputFile& file, TensorId tensor) {
  return *file.tensors().parts(tensor).front().stored;
}

[[noreturn]] void refuse_other_inputs(const Job& job, std::string_view what) {
  refuse(
      "{} differs in {} from what rank 0 read; give every host the same file, and leave it "
      "unchanged during the run",
      quote(job.checking.inputs), what);
}

}  // namespace

InputsRecord record_inputs(const Job& job) {
  const auto opened = OpenTensorFile::at(job.checking.inputs);
  opened->require_unchanged(reading_hooks.poll);
  const InputFile file(job.checking.inputs, job.checking.ignore, job.c.layout);
  InputsRecord record{.file_identity = opened->identity()};
  for (const TensorId tensor : file.stored_ids(file.used(job.c))) {
    const StoredTensor& stored = whole_tensor(file, tensor);
    record.tensors.push_back(
        {.tensor = tensor, .form = form_of(stored), .range = stored.bytes.range()->loaded()});
  }
  return record;
}

void confirm_inputs(const Job& job, const InputsRecord& record, const Poll& poll) {
  const auto opened = OpenTensorFile::at(job.checking.inputs);
  // A worker with the coordinator's own file reads the pages that the coordinator has just checked.
  const bool is_same_file = opened->identity() == record.file_identity;
  if (is_same_file) {
    opened->require_same_stamps();
  } else {
    opened->require_unchanged(poll);
  }

  const InputFile file(job.checking.inputs, job.checking.ignore, job.c.layout);
  const std::vector<TensorId> used = file.stored_ids(file.used(job.c));
  if (!std::ranges::equal(used, record.tensors, {}, {}, &TensorRecord::tensor))
    refuse_other_inputs(job, "the tensors that it holds");
  for (const TensorRecord& theirs : record.tensors) {
    const StoredTensor& stored = whole_tensor(file, theirs.tensor);
    if (form_of(stored) != theirs.form)
      refuse_other_inputs(job, text("the shape or type of {}", name_of(theirs.tensor)));
    if (is_same_file) stored.bytes.range()->adopt(theirs.range);
  }
  file.tensors().load(used, poll);
  for (const TensorRecord& theirs : record.tensors) {
    if (whole_tensor(file, theirs.tensor).bytes.range()->loaded().checksum != theirs.range.checksum)
      refuse_other_inputs(job, text("the bytes of {}", name_of(theirs.tensor)));
  }
}

}  // namespace ringbench
