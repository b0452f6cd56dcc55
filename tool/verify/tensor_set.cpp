#include "tool/verify/tensor_set.hpp"

#include <filesystem>
#include <set>

#include "tool/formats/tensors/tensor_file.hpp"
#include "tool/problem/fail.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

struct NumberedPath {
  std::string stem;     // In this, a 0 stands for each of the path's numbers.
  std::string numbers;  // They are padded with zeros, so that they sort as text.
};

NumberedPath split_numbers(std::string_view path) {
  constexpr std::string_view kDigits = "0123456789";
  NumberedPath numbered;
  while (!path.empty()) {
    const size_t digits = std::min(path.find_first_not_of(kDigits), path.size());
    if (digits > 0) {
      numbered.stem += '0';
      numbered.numbers += text("{:0>20}", path.substr(0, digits));
      path.remove_prefix(digits);
    } else {
      numbered.stem += path.front();
      path.remove_prefix(1);
    }
  }
  return numbered;
}

// A shell puts rank10 before rank2, so paths that differ only in their numbers are sorted again.
void sort_by_number(std::vector<TensorPart>& parts) {
  const std::string stem = split_numbers(parts.front().path).stem;
  for (const TensorPart& part : parts) {
    if (split_numbers(part.path).stem != stem) return;
  }
  std::ranges::sort(parts, {},
                    [](const TensorPart& part) { return split_numbers(part.path).numbers; });
}

std::string paths_text(const std::vector<std::string>& paths) {
  if (paths.size() > 3) return text("{} to {}", quote(paths.front()), quote(paths.back()));
  std::vector<std::string> quoted(paths.size());
  std::ranges::transform(paths, quoted.begin(), quote);
  return join(quoted, ", ", " and ");
}

void require_type(TensorId tensor, const TensorPart& part) {
  const StoredTensor& stored = *part.stored;
  if (traits_of(tensor).role == TensorRole::page_table) {
    const bool integers = stored.type == Stored::int32 || stored.type == Stored::int64;
    if (integers && stored.shape.size() == 2) return;
    refuse("{} in {} must be int32 or int64 [sequences, pages a sequence]", name_of(tensor),
           quote(part.path));
  }
  if (!stored.is_float())
    refuse("{} in {} must be bf16, fp16, fp32 or fp64", name_of(tensor), quote(part.path));
}

}  // namespace

TensorSet::TensorSet(std::vector<std::string> paths, bool sharded) : paths_(std::move(paths)) {
  std::set<std::filesystem::path> seen;
  for (const std::string& path : paths_) {
    std::error_code ignored;
    add_file(path, sharded);
    if (!seen.insert(std::filesystem::weakly_canonical(path, ignored)).second) {
      refuse("{} is given twice; name each file once", quote(path));
    }
  }
  count_ranks();
}

void TensorSet::add_file(const std::string& path, bool sharded) {
  const auto file = std::make_shared<TensorFile>(read_tensor_file(path));
  for (const auto& [spelling, stored] : file->tensors) {
    const TensorPart part{.path = path,
                          .spelling = spelling,
                          .stored = std::shared_ptr<const StoredTensor>(file, &stored)};
    const TensorTraits& traits = traits_of(tensor_named(spelling));
    if (!traits.read_from_files) {
      parts_[spelling].push_back(part);  // It is ignored, so it may be given any number of times.
      continue;
    }
    std::vector<TensorPart>& parts = parts_[std::string(traits.name)];
    if (!parts.empty() && parts.back().path == path && parts.back().spelling != spelling) {
      refuse("{} holds both {} and {}; keep one", quote(path), quote(parts.back().spelling),
             quote(spelling));
    }
    if (!parts.empty() && !sharded) {
      refuse(
          "{} is given twice, in {} and in {}; keep one, or add --shards if each file is a rank's",
          traits.name, quote(parts.back().path), quote(path));
    }
    parts.push_back(part);
  }
  for (const auto& [layout, name] : spellings<Layout>()) {
    if (file->metadata["layout"] == name && !layout_) layout_ = layout;
  }
}

// A tensor is whole in one file, or has a part from every rank.
void TensorSet::count_ranks() {
  std::string previous;
  for (auto& [name, parts] : parts_) {
    if (parts.size() == 1 || !traits_of(tensor_named(name)).read_from_files) continue;
    if (ranks_ > 1 && std::ssize(parts) != ranks_) {
      refuse("{} is in {} files, but {} is in {}; give every rank's shard of each", previous,
             ranks_, name, parts.size());
    }
    sort_by_number(parts);
    previous = name;
    ranks_ = static_cast<int>(parts.size());
  }
}

const std::vector<TensorPart>& TensorSet::parts(TensorId tensor) const {
  const auto found = parts_.find(name_of(tensor));
  if (found == parts_.end()) {
    std::string present = "nothing";
    if (!parts_.empty()) present = quote(join(others({})));
    refuse("there is no tensor named {} in {}; found {}", name_of(tensor), paths_text(paths_),
           present);
  }
  for (const TensorPart& part : found->second) require_type(tensor, part);
  return found->second;
}

std::string TensorSet::source(TensorId tensor) const {
  const auto found = parts_.find(name_of(tensor));
  if (found == parts_.end()) return paths_text(paths_);
  std::vector<std::string> paths(found->second.size());
  std::ranges::transform(found->second, paths.begin(), &TensorPart::path);
  return paths_text(paths);
}

std::vector<std::string> TensorSet::others(const std::vector<TensorId>& used) const {
  const std::vector<std::string_view> used_names = names_of(used);
  std::vector<std::string> names;
  for (const auto& [name, parts] : parts_) {
    if (std::ranges::count(used_names, name) == 0) names.push_back(parts.front().spelling);
  }
  return names;
}

}  // namespace ringbench
