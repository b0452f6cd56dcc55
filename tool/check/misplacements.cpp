#include <cmath>
#include <numbers>

#include "tool/base/text.hpp"
#include "tool/check/hypothesis.hpp"

namespace ringbench {
namespace {

// It speaks of the suspect alone.
Family rereading(const FailedTensor& suspect, std::string words, const Reading& reading) {
  return {{std::move(words), {}, [reading, tensor = suspect.tensor](TensorId name) {
             return name == tensor ? reading : Reading();
           }}};
}

Reading divided(RowReader read, double divisor) {
  return [read = std::move(read), divisor](const RowId& row, std::span<float> values) {
    read(row, values);
    for (float& value : values) value = static_cast<float>(value / divisor);
    return true;
  };
}

// By least squares, with each row weighted by what rounding allows it.
double best_factor(const FailedTensor& suspect) {
  const CheckInput& input = suspect.input;
  const RowReader read = input.file.reader(suspect.tensor);
  const std::vector<RowId>& rows = input.sample.rows_of(suspect.tensor);
  double products = 0;
  double squares = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    const ExpectedRow& row = input.expected.at(suspect.tensor)[i];
    if (row.bound == 0 || !std::isfinite(row.value[0])) continue;
    std::vector<float> actual(row.value.size());
    read(rows[i], actual);
    for (size_t d = 0; d < actual.size(); ++d) {
      products += actual[d] / row.bound * (row.value[d] / row.bound);
      squares += row.value[d] / row.bound * (row.value[d] / row.bound);
    }
  }
  return products / squares;
}

std::string meaning_of(double factor, const Case& c) {
  const std::vector<std::pair<double, std::string_view>> known = {
      {c.ranks, "the rank count"},
      {c.group(), "the query heads of a group"},
      {c.scale, "the scale"}};
  for (const auto& [value, words] : known) {
    if (std::abs(factor / value - 1) < 1e-3) return text(" (multiplied by {})", words);
    if (std::abs(factor * value - 1) < 1e-3) return text(" (divided by {})", words);
  }
  return "";
}

void add_factors(std::vector<Family>& theories, const FailedTensor& suspect) {
  const RowReader read = suspect.input.file.reader(suspect.tensor);
  if (suspect.tensor == TensorId::lse) {
    theories.push_back(rereading(suspect, "the LSE in base 2; multiply it by ln 2",
                                 divided(read, std::numbers::log2e)));
  }
  // A factor closer to 1 could be fitted to rounding errors.
  const ExpectedRow& worst = suspect.input.expected.at(suspect.tensor)[suspect.wrong.front()];
  const double factor = best_factor(suspect);
  if (!std::isnormal(factor) || std::abs(factor - 1) * worst.size < worst.bound / 2) return;
  theories.push_back(rereading(suspect,
                               text("the reference times a constant factor of {:.4g}{}", factor,
                                    meaning_of(factor, suspect.input.c())),
                               divided(read, factor)));
}

void add_swaps(std::vector<Family>& theories, const FailedTensor& suspect) {
  const InputFile& file = suspect.input.file;
  const auto extents = [&](TensorId name) { return stored_shape(file.shape(name), file.layout()); };
  for (const TensorId other : suspect.input.claimed) {
    if (other == suspect.tensor || extents(other) != extents(suspect.tensor)) continue;
    const auto reread = [&file, one = suspect.tensor, other](TensorId name) {
      if (name != one && name != other) return Reading();
      return divided(file.reader(name == one ? other : one), 1);
    };
    theories.push_back(
        {{text("the reference with {} and {} swapped", name_of(suspect.tensor), name_of(other)),
          {},
          reread}});
  }
}

// `place` takes the tensor's name and a token, and gives the token in whose row it lies.
template <class Place>
Family tokens_moved(const FailedTensor& suspect, std::string words, Place place) {
  const auto reread = [&file = suspect.input.file, place](TensorId name) {
    return moved(file.reader(name), [name, place](RowId row) -> std::optional<RowId> {
      const std::optional<int64_t> token = place(name, row.token);
      if (!token) return {};
      return RowId{row.batch, *token, row.head};
    });
  };
  return {{std::move(words), {}, reread}};
}

void add_orders(std::vector<Family>& theories, const FailedTensor& suspect,
                const Sharding& sharding) {
  // Where the files are the ranks', their shards have been taken for the first kind's.
  const auto place = [&suspect, &sharding](TensorId name, int64_t token) {
    const int64_t gathered = sharding.of(name).place_of(token);
    const bool in_pieces = suspect.input.file.tensors().pieces(name).size() > 1;
    return in_pieces ? suspect.shardings.front().of(name).token_at(gathered) : gathered;
  };
  theories.push_back(tokens_moved(
      suspect,
      text("the reference with rows still in {} order over {}; put them back in token order",
           sharding.name, counted(sharding.ranks(), "rank")),
      place));
}

void add_wrong_ranks(std::vector<Family>& theories, const FailedTensor& suspect,
                     const Sharding& sharding) {
  const int ranks = sharding.ranks();
  for (int shift = 1; shift < ranks; ++shift) {
    const int offset = shift > ranks / 2 ? shift - ranks : shift;
    const bool one_hop = std::abs(offset) == 1 && is_per_key(suspect.tensor);
    theories.push_back(tokens_moved(
        suspect,
        text("the reference with each shard on the wrong rank: rank r's is on rank r{:+} ({}){}",
             offset, sharding.label(), one_hop ? ", as when the last hop home is missed" : ""),
        [&sharding, shift](TensorId name, int64_t token) {
          const TokenOwners& deal = sharding.of(name);
          return deal.twin(token, deal.owner(token) + shift);
        }));
  }
}

// What a reshape does where a transpose was needed.
void add_reshapes(std::vector<Family>& theories, const FailedTensor& suspect) {
  const InputFile& file = suspect.input.file;
  const Shape s = file.shape(suspect.tensor);
  const auto add = [&](const std::function<std::optional<RowId>(RowId)>& place) {
    theories.push_back(rereading(suspect,
                                 "the reference with heads and tokens reshaped, not transposed",
                                 moved(file.reader(suspect.tensor), place)));
  };
  add([s](RowId row) {
    const int64_t index = row.head * s.rows + row.token;
    return RowId{row.batch, index / s.heads, index % s.heads};
  });
  add([s](RowId row) {
    const int64_t index = row.token * s.heads + row.head;
    return RowId{row.batch, index % s.rows, index / s.rows};
  });
}

}  // namespace

Reading moved(RowReader read, std::function<std::optional<RowId>(RowId)> place) {
  return [read = std::move(read), place = std::move(place)](const RowId& row,
                                                            std::span<float> values) {
    const std::optional<RowId> found = place(row);
    if (found) read(*found, values);
    return found.has_value();
  };
}

std::vector<Family> misplacements(const FailedTensor& suspect) {
  std::vector<Family> theories;
  add_factors(theories, suspect);
  add_swaps(theories, suspect);
  for (const Sharding& sharding : suspect.shardings) add_orders(theories, suspect, sharding);
  for (const Sharding& sharding : suspect.shardings) add_wrong_ranks(theories, suspect, sharding);
  add_reshapes(theories, suspect);
  return theories;
}

}  // namespace ringbench
