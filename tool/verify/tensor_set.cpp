#include "tool/verify/tensor_set.hpp"

#include <charconv>
#include <filesystem>

#include "tool/formats/tensors/open_tensor_file.hpp"
#include "tool/problem/fail.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

struct NumberedPath {
  std::string stem;  // In this, a 0 stands for each of the path's numbers.
  std::vector<int64_t> numbers;
};

NumberedPath split_numbers(std::string_view path) {
  constexpr std::string_view kDigits = "0123456789";
  NumberedPath numbered;
  while (!path.empty()) {
    const size_t digits = std::min(path.find_first_not_of(kDigits), path.size());
    if (digits > 0) {
      numbered.stem += '0';
      const std::string_view number = path.substr(0, digits);
      std::from_chars(number.data(), number.data() + number.size(),
                      numbered.numbers.emplace_back(INT64_MAX));
      path.remove_prefix(digits);
    } else {
      numbered.stem += path.front();
      path.remove_prefix(1);
    }
  }
  return numbered;
}

bool differ_only_in_numbers(const std::vector<TensorPart>& parts) {
  const std::string stem = split_numbers(parts.front().path).stem;
  return std::ranges::all_of(
      parts, [&](const TensorPart& part) { return split_numbers(part.path).stem == stem; });
}

// A shell puts rank10 before rank2, so paths that differ only in their numbers are sorted again.
void sort_by_number(std::vector<TensorPart>& parts) {
  if (!differ_only_in_numbers(parts)) return;
  std::ranges::stable_sort(parts, {},
                           [](const TensorPart& part) { return split_numbers(part.path).numbers; });
}

bool matches_wildcards(std::string_view pattern, std::string_view name) {
  const std::vector<std::string> pieces = split(pattern, '*');
  if (pieces.size() == 1) return name == pattern;
  if (!name.starts_with(pieces.front())) return false;
  size_t end = pieces.front().size();
  for (size_t i = 1; i + 1 < pieces.size(); ++i) {
    end = name.find(pieces[i], end);
    if (end == std::string_view::npos) return false;
    end += pieces[i].size();
  }
  return name.substr(end).ends_with(pieces.back());
}

// Any file may repeat the others, such as a mask or the sinks, so they say nothing of the ranks.
bool has_a_part_for_each_rank(TensorId tensor) { return !is_mask(tensor) && !is_per_head(tensor); }

// FlashAttention packs along the third axis from the end. Another is taken if only it can be meant.
size_t packed_axis(const TensorPart& part, int64_t count) {
  const std::vector<int64_t>& shape = part.stored->shape;
  if (shape.size() == 4 || shape.size() == 5) {
    if (shape[shape.size() - 3] == count) return shape.size() - 3;
    if (std::count(shape.begin(), shape.end() - 1, count) == 1)
      return std::ranges::find(shape, count) - shape.begin();
  }
  refuse(
      "{0} has shape {1}, but needs [batch, tokens, {2}, heads, dim] or [tokens, {2}, heads, dim]",
      part.label(), part.shape_text(), count);
}

std::string paths_text(const std::vector<std::string>& paths) {
  if (paths.size() > 3) return text("{} to {}", quote(paths.front()), quote(paths.back()));
  std::vector<std::string> quoted(paths.size());
  std::ranges::transform(paths, quoted.begin(), quote);
  return join(quoted, ", ", " and ");
}

// The same bytes, read as e4m3.
TensorPart as_fp8(TensorPart part) {
  struct Retyped {
    std::shared_ptr<const StoredTensor> bytes;  // It keeps the file open.
    StoredTensor tensor;
  };
  const auto retyped =
      std::make_shared<Retyped>(Retyped{.bytes = part.stored, .tensor = *part.stored});
  retyped->tensor.type = Stored::fp8;
  part.stored = {retyped, &retyped->tensor};
  return part;
}

void require_type(TensorId tensor, const TensorPart& part) {
  const StoredTensor& stored = *part.stored;
  if (traits_of(tensor).role == TensorRole::page_table) {
    const bool integers = stored.type == Stored::int32 || stored.type == Stored::int64;
    if (integers && stored.shape.size() == 2) return;
    refuse("{} in {} must be int32 or int64 [sequences, pages a sequence]", name_of(tensor),
           quote(part.path));
  }
  if (is_mask(tensor) || tensor == TensorId::token_index) {
    if (stored.type != Stored::other && stored.type != Stored::fp8) return;
    refuse("{} must hold booleans, integers, bf16, fp16, fp32 or fp64", part.label());
  }
  if (traits_of(tensor).elements == TensorElements::kv_dtype) {
    if (stored.is_float()) return;
    refuse("{} in {} must be bf16, fp16, fp32, fp64 or fp8 (e4m3fn, and no other kind)",
           name_of(tensor), quote(part.path));
  }
  if (stored.type == Stored::fp8) {
    refuse(
        "{} in {} is fp8, which only keys and values may be; save it in a wider dtype, with its "
        "scale multiplied in",
        name_of(tensor), quote(part.path));
  }
  if (!stored.is_float())
    refuse("{} in {} must be bf16, fp16, fp32 or fp64", name_of(tensor), quote(part.path));
}

}  // namespace

bool is_left_out(const std::string& spelling, const std::vector<std::string>& ignore) {
  const TensorId tensor = tensor_named(spelling);
  return std::ranges::any_of(ignore, [&](const std::string& pattern) {
    if (tensor != TensorId::unknown && canonical(pattern) == canonical(name_of(tensor)))
      return true;
    return matches_wildcards(canonical(pattern), canonical(spelling));
  });
}

std::string TensorPart::label() const { return text("{} in {}", quote(spelling), quote(path)); }

std::string TensorPart::ignore_flag() const {
  constexpr size_t kLongest = 200;
  std::string pattern = spelling.substr(0, kLongest);
  if (spelling.size() > kLongest) pattern += '*';
  // A comma would end the name, and no argument can hold a zero byte.
  std::ranges::replace_if(pattern, [](char c) { return c == ',' || c == '\0'; }, '*');
  if (pattern.starts_with('-')) return "--ignore=" + shell_word(pattern);
  return "--ignore " + shell_word(pattern);
}

std::string TensorPart::shape_text() const {
  constexpr size_t kMostAxes = 8;  // A damaged header may claim thousands.
  const std::span shape(stored->shape);
  if (shape.size() <= kMostAxes) return text("[{}]", join(shape));
  return text("[{}, ...]", join(shape.first(kMostAxes)));
}

std::vector<int64_t> file_numbers(const std::vector<TensorPart>& parts) {
  if (!differ_only_in_numbers(parts)) return {};
  std::vector<std::vector<int64_t>> columns(split_numbers(parts.front().path).numbers.size());
  for (const TensorPart& part : parts) {
    const std::vector<int64_t> numbers = split_numbers(part.path).numbers;
    for (size_t i = 0; i < columns.size(); ++i) columns[i].push_back(numbers[i]);
  }
  std::set<std::vector<int64_t>> varying;  // A path may say the same number twice.
  for (const std::vector<int64_t>& column : columns) {
    if (std::ranges::count(column, column.front()) < std::ssize(column)) varying.insert(column);
  }
  if (varying.size() != 1) return {};
  return *varying.begin();
}

TensorSet::TensorSet(std::vector<std::string> paths, const FileOptions& options)
    : paths_(std::move(paths)), splits_heads_(options.splits_heads) {
  std::set<std::filesystem::path> seen;
  for (const std::string& path : paths_) {
    std::error_code ignored;
    if (!seen.insert(std::filesystem::weakly_canonical(path, ignored)).second && !ignored) {
      refuse("{} is given twice; name each file once", quote(path));
    }
    add_file(path, options);
  }
  if (!options.in_rank_order) {
    for (auto& [tensor, parts] : known_) sort_by_number(parts);
  }
  count_ranks(options.sharded || has(TensorId::token_index));
}

void TensorSet::add_file(const std::string& path, const FileOptions& options) {
  const auto file = files_.emplace_back(OpenTensorFile::at(path));
  const TensorFile& contents = file->contents();
  for (const auto& [spelling, stored] : contents.tensors) {
    const TensorPart part{.path = path,
                          .spelling = spelling,
                          .stored = std::shared_ptr<const StoredTensor>(file, &stored)};
    const TensorTraits& traits = traits_of(tensor_named(spelling));
    if (is_left_out(spelling, options.ignore)) {
      left_out_.insert(spelling);
    } else if (!traits.read_from_files) {
      unknown_.push_back(part);
    } else if (traits.role == TensorRole::packed) {
      add_packed(traits, part);
    } else {
      add_part(traits.id, part);
    }
  }
  const auto recorded = contents.metadata.find("layout");
  if (layout_ || recorded == contents.metadata.end()) return;
  for (const auto& [layout, name] : spellings<Layout>()) {
    if (recorded->second == name) layout_ = layout;
  }
}

void TensorSet::add_part(TensorId tensor, const TensorPart& part) {
  if (traits_of(tensor).elements == TensorElements::kv_dtype &&
      part.stored->type == Stored::uint8) {
    in_raw_bytes_.insert(tensor);
    return add_part(tensor, as_fp8(part));
  }
  std::vector<TensorPart>& parts = known_[tensor];
  if (parts.empty() || parts.back().path != part.path) {
    parts.push_back(part);
    return;
  }
  if (is_mask(tensor) && *parts.back().stored == *part.stored) return;
  refuse("{} holds both {} and {}, and each gives {}; leave one out with --ignore",
         quote(part.path), quote(parts.back().spelling), quote(part.spelling), name_of(tensor));
}

void TensorSet::add_packed(const TensorTraits& packed, const TensorPart& part) {
  struct Slice {
    std::shared_ptr<const StoredTensor> whole;  // It keeps the file open.
    StoredTensor tensor;
  };
  const size_t axis = packed_axis(part, std::ssize(packed.packs));
  for (int64_t i = 0; i < std::ssize(packed.packs); ++i) {
    const auto slice = std::make_shared<const Slice>(
        Slice{.whole = part.stored, .tensor = part.stored->slice(axis, i)});
    add_part(packed.packs[i],
             {.path = part.path, .spelling = part.spelling, .stored = {slice, &slice->tensor}});
    if (axis + 3 == part.stored->shape.size()) packed_by_token_.insert(packed.packs[i]);
  }
}

// A tensor is whole in one file, or has a part from every rank.
void TensorSet::count_ranks(bool sharded) {
  std::string_view previous;
  for (const auto& [tensor, parts] : known_) {
    if (parts.size() == 1 || !has_a_part_for_each_rank(tensor)) continue;
    if (!sharded) {
      refuse(
          "{} is given twice, in {} and in {}; keep one, or add --shards if each file is a rank's",
          name_of(tensor), quote(parts[0].path), quote(parts[1].path));
    }
    if (ranks_ > 1 && std::ssize(parts) != ranks_) {
      refuse("{} is in {} files, but {} is in {}; give every rank's shard of each", previous,
             ranks_, name_of(tensor), parts.size());
    }
    if (std::ssize(parts) > kMaxRanks)
      refuse("{} is in more than the limit of {} files", name_of(tensor), grouped(kMaxRanks));
    previous = name_of(tensor);
    ranks_ = static_cast<int>(parts.size());
  }
}

const std::vector<TensorPart>& TensorSet::parts(TensorId tensor) const {
  const auto found = known_.find(tensor);
  if (found == known_.end()) {
    const std::vector<std::string> names = others({});
    const bool is_values = traits_of(tensor).cache_of.value_or(tensor) == TensorId::v;
    refuse("there is no tensor named {} in {}; found {}{}", name_of(tensor), paths_text(paths_),
           names.empty() ? "nothing" : quote(join(names)),
           is_values ? "; if V is the first columns of K, add --latent" : "");
  }
  for (const TensorPart& part : found->second) require_type(tensor, part);
  return found->second;
}

std::string TensorSet::source(TensorId tensor) const {
  const auto found = known_.find(tensor);
  if (found == known_.end()) return paths_text(paths_);
  std::vector<std::string> paths(found->second.size());
  std::ranges::transform(found->second, paths.begin(), &TensorPart::path);
  return paths_text(paths);
}

std::string TensorSet::spelling(TensorId tensor) const {
  return quote(known_.at(tensor).front().spelling);
}

std::vector<TensorId> TensorSet::known() const {
  std::vector<TensorId> tensors;
  tensors.reserve(known_.size());
  for (const auto& [tensor, parts] : known_) tensors.push_back(tensor);
  return tensors;
}

std::vector<std::string> TensorSet::others(const std::vector<TensorId>& used) const {
  std::set<std::string> names = left_out_;
  for (const TensorPart& part : unknown_) names.insert(part.spelling);
  for (const auto& [tensor, parts] : known_) {
    if (std::ranges::count(used, tensor) == 0) names.insert(parts.front().spelling);
  }
  return {names.begin(), names.end()};
}

void TensorSet::load(const std::vector<TensorId>& tensors, const Poll& poll) const {
  std::vector<FileRange*> ranges;
  for (const TensorId tensor : tensors) {
    if (!has(tensor)) continue;
    for (const TensorPart& part : parts(tensor)) ranges.push_back(part.stored->bytes.range());
  }
  FileRange::load(ranges, poll);
}

void TensorSet::read_unchanged(const std::function<void()>& reading) const {
  std::exception_ptr error;
  try {
    reading();
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  reading_hooks.poll();
  for (const auto& file : files_) file->require_unchanged(reading_hooks.poll);
  if (error) std::rethrow_exception(error);
}

void TensorSet::require_same_stamps() const {
  for (const auto& file : files_) file->require_same_stamps();
}

}  // namespace ringbench
