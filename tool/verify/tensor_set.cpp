#include "tool/verify/tensor_set.hpp"

#include <filesystem>
#include <set>

#include "tool/formats/tensors/tensor_file.hpp"
#include "tool/problem/fail.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

std::optional<std::string> our_name(const std::string& spelling) {
  const TensorTraits& traits = traits_of(tensor_named(spelling));
  if (!traits.read_from_files) return {};
  return std::string(traits.name);
}

// A path with its numbers taken out, and those numbers, padded so that they sort as text.
std::pair<std::string, std::string> stem_and_numbers(std::string_view path) {
  constexpr std::string_view kDigits = "0123456789";
  std::string stem;
  std::string numbers;
  while (!path.empty()) {
    const size_t digits = std::min(path.find_first_not_of(kDigits), path.size());
    if (digits > 0) numbers += text("{:0>20}", path.substr(0, digits));
    stem += digits > 0 ? '0' : path.front();
    path.remove_prefix(std::max<size_t>(digits, 1));
  }
  return {stem, numbers};
}

// A shell puts rank10 before rank2.
void sort_by_number(std::vector<Piece>& pieces) {
  const auto key = [](const Piece& piece) { return stem_and_numbers(piece.path); };
  const std::string stem = key(pieces.front()).first;
  if (std::ranges::all_of(pieces, [&](const Piece& piece) { return key(piece).first == stem; })) {
    std::ranges::sort(pieces, {}, key);
  }
}

std::string paths_text(const std::vector<std::string>& paths) {
  if (paths.size() > 3) return text("{} to {}", quote(paths.front()), quote(paths.back()));
  std::vector<std::string> quoted(paths.size());
  std::ranges::transform(paths, quoted.begin(), quote);
  return join(quoted, ", ", " and ");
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
    const std::optional<std::string> name = our_name(spelling);
    std::vector<Piece>& pieces = pieces_[name.value_or(spelling)];
    if (name && !pieces.empty() && pieces.back().path == path &&
        pieces.back().spelling != spelling) {
      refuse("{} holds both {} and {}; keep one", quote(path), quote(pieces.back().spelling),
             quote(spelling));
    }
    if (name && !pieces.empty() && !sharded) {
      refuse(
          "{} is given twice, in {} and in {}; keep one, or add --shards if each file is a rank's",
          *name, quote(pieces.back().path), quote(path));
    }
    pieces.push_back({path, spelling, {file, &stored}});
  }
  for (const auto& [layout, name] : spellings<Layout>()) {
    if (file->metadata["layout"] == name && !layout_) layout_ = layout;
  }
}

// A tensor is whole in one file, or has a piece from every rank.
void TensorSet::count_ranks() {
  std::string first;
  for (auto& [name, pieces] : pieces_) {
    if (pieces.size() == 1 || !our_name(name)) continue;
    if (ranks_ > 1 && std::ssize(pieces) != ranks_) {
      refuse("{} is in {} files, but {} is in {}; give every rank's shard of each", first, ranks_,
             name, pieces.size());
    }
    sort_by_number(pieces);
    first = name;
    ranks_ = static_cast<int>(pieces.size());
  }
}

const std::vector<Piece>& TensorSet::pieces(TensorId tensor) const {
  const std::string_view name = name_of(tensor);
  const auto found = pieces_.find(name);
  if (found == pieces_.end()) {
    refuse("there is no tensor named {} in {}; found {}", name, paths_text(paths_),
           pieces_.empty() ? "nothing" : quote(join(others({}))));
  }
  for (const Piece& piece : found->second) {
    const StoredTensor& stored = *piece.stored;
    if (traits_of(tensor).elements != TensorElements::integer) {
      if (stored.is_float()) continue;
      refuse("{} in {} must be bf16, fp16, fp32 or fp64", name, quote(piece.path));
    }
    if (stored.shape.size() != 2 ||
        (stored.type != Stored::int32 && stored.type != Stored::int64)) {
      refuse("block_tables in {} must be int32 or int64 [sequences, pages a sequence]",
             quote(piece.path));
    }
  }
  return found->second;
}

std::string TensorSet::source(TensorId tensor) const {
  const std::string_view name = name_of(tensor);
  const auto found = pieces_.find(name);
  if (found == pieces_.end()) return paths_text(paths_);
  std::vector<std::string> paths(found->second.size());
  std::ranges::transform(found->second, paths.begin(), &Piece::path);
  return paths_text(paths);
}

std::vector<std::string> TensorSet::others(const std::vector<TensorId>& used) const {
  std::vector<std::string> names;
  for (const auto& [name, pieces] : pieces_) {
    if (std::ranges::count(names_of(used), name) == 0) names.push_back(pieces.front().spelling);
  }
  return names;
}

}  // namespace ringbench
