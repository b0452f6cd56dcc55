// These hypotheses say that attention was right, but that its inputs came from the wrong place or
// had lost bits on their way between ranks.
#include <cmath>
#include <set>

#include "tool/base/text.hpp"
#include "tool/check/diagnosis/hypothesis.hpp"
#include "tool/check/diagnosis/row_offsets.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

// A floating-point format in which a tensor may be sent.
struct WireFormat {
  std::string_view name;
  int digits = 0;          // These are the bits of the significand, with its leading one.
  int least_exponent = 0;  // The smallest normal number is 2 to this power.
  float largest = 0;
  bool is_scaled = false;  // A shard's largest value is first scaled to the format's.

  float rounded(float value) const {
    if (value == 0 || !std::isfinite(value)) return value;
    const int shift = digits - 1 - std::max(std::ilogb(value), least_exponent);
    return std::clamp(std::ldexp(std::nearbyint(std::ldexp(value, shift)), -shift), -largest,
                      largest);
  }
};

constexpr std::array kWireFormats = {
    WireFormat{.name = "fp8 (e4m3)", .digits = 4, .least_exponent = -6, .largest = 448},
    WireFormat{.name = "fp8 (e4m3, scaled)",
               .digits = 4,
               .least_exponent = -6,
               .largest = 448,
               .is_scaled = true},
    WireFormat{.name = "fp8 (e5m2)", .digits = 3, .least_exponent = -14, .largest = 57344},
    WireFormat{.name = "bf16", .digits = 8, .least_exponent = -126, .largest = 3e38F},
    WireFormat{.name = "fp16", .digits = 11, .least_exponent = -14, .largest = 65504}};

using RankOf = std::function<int(int64_t token)>;

std::vector<float> largest_by_rank(const InputTensor& input, int ranks, const RankOf& rank_of) {
  std::vector<float> largest(ranks), values(input.shape.dim);
  for_each_row(input.shape, [&](const RowId& row) {
    input.read(row, values);
    float& own = largest[rank_of(row.token)];
    for (const float value : values) own = std::max(own, std::abs(value));
  });
  return largest;
}

// Says that some of the inputs were rounded to a format. Without a sharding, all their rows were.
class NarrowTransfer {
 public:
  NarrowTransfer(const FailedTensor& failed, std::vector<TensorId> tensors,
                 const WireFormat& format, const Sharding* sharding)
      : failed_(failed), tensors_(std::move(tensors)), format_(format), sharding_(sharding) {}

  Expected operator()(const Sample& sample, const Splits& splits) {
    if (sharding_ == nullptr) return oracle_on(-1).of(sample, splits);
    Expected expected;
    for (int rank = 0; rank < sharding_->ranks(); ++rank) {
      std::vector<RowId> own;
      std::vector<size_t> indices;
      for (size_t i = 0; i < sample.queries.size(); ++i) {
        if (sharding_->queries.owner(sample.queries[i].token) != rank) continue;
        own.push_back(sample.queries[i]);
        indices.push_back(i);
      }
      if (own.empty()) continue;
      for (auto& [tensor, rows] : oracle_on(rank).of_queries(own)) {
        expected[tensor].resize(sample.queries.size());
        for (size_t n = 0; n < rows.size(); ++n) expected[tensor][indices[n]] = std::move(rows[n]);
      }
    }
    return expected;
  }

 private:
  // The rank's own keys have not travelled.
  Oracle oracle_on(int rank) {
    const RankOf rank_of = [s = sharding_](int64_t token) {
      return s != nullptr ? s->keys.owner(token) : 0;
    };
    Inputs inputs = failed_.input().inputs;
    for (const TensorId tensor : tensors_) {
      const InputTensor& original = failed_.input().inputs.at(tensor);
      const int ranks = sharding_ != nullptr ? sharding_->ranks() : 1;
      if (format_.is_scaled && !largest_.contains(tensor))
        largest_[tensor] = largest_by_rank(original, ranks, rank_of);
      const std::vector<float> largest =
          format_.is_scaled ? largest_.at(tensor) : std::vector(ranks, format_.largest);
      inputs.at(tensor).stored = [&original, format = format_, rank_of, rank, largest](
                                     const RowId& row, std::span<float> values) {
        original.read(row, values);
        if (rank_of(row.token) == rank) return;
        const float scale = largest[rank_of(row.token)] / format.largest;
        for (float& value : values) value = format.rounded(value / scale) * scale;
      };
    }
    return oracle_with(failed_, failed_.c(), std::move(inputs), failed_.mask());
  }

  const FailedTensor& failed_;
  std::vector<TensorId> tensors_;
  WireFormat format_;
  const Sharding* sharding_;
  std::map<TensorId, std::vector<float>> largest_;
};

// Kernels for an fp8 cache often quantise the queries too.
void add_narrow_queries(HypothesisGroups& groups, const FailedTensor& failed) {
  for (const WireFormat& format : kWireFormats) {
    if (format.digits != 4) continue;
    groups.push_back({Hypothesis{
        .description =
            text("attention with q rounded to {}; --allow 8-bit-scores accepts that", format.name),
        .recompute = NarrowTransfer(failed, {TensorId::q}, format, nullptr),
        .changes_forward = true}});
  }
}

void add_narrow_transfers(HypothesisGroups& groups, const FailedTensor& failed,
                          const Sharding* sharding) {
  using enum TensorId;
  if (failed.c().has_fp8_kv()) return;  // No format has fewer bits for them.
  // Keys and values are not to blame for an error that is as large as the row.
  const ExpectedRow& worst = failed.expected_rows()[failed.wrong_rows.front()];
  if (row_error(failed.actual(failed.wrong_rows.front()), worst) > 4 * worst.size) return;
  for (const WireFormat& format : kWireFormats) {
    if (std::ldexp(1.0, -format.digits) <= unit_roundoff(failed.c().dtype)) continue;
    for (const std::vector<TensorId>& tensors : {std::vector{v}, std::vector{k, v}, std::vector{k},
                                                 std::vector{q, k}, std::vector{q, k, v}}) {
      if (tensors.front() == q && sharding != nullptr) continue;  // A ring does not send q.
      if (failed.c().latent && tensors.back() == v) continue;
      const std::string names = join(names_of(tensors), " and ");
      std::string description = text("attention with {} rounded to {}", names, format.name);
      if (tensors == std::vector{q, k} && format.digits == 4)
        description += "; --allow 8-bit-scores accepts that";
      if (sharding != nullptr)
        description = text("attention with {} sent between ranks as {} ({})", names, format.name,
                           sharding->label());
      groups.push_back({Hypothesis{.description = std::move(description),
                                   .recompute = NarrowTransfer(failed, tensors, format, sharding),
                                   .changes_forward = true}});
    }
  }
}

// An all-to-all that leaves out a transpose takes the blocks of [ranks, batch] for [batch, ranks].
void add_mixed_batches(HypothesisGroups& groups, const FailedTensor& failed,
                       const Sharding& sharding) {
  const int64_t batch = failed.c().batch;
  if (batch == 1) return;
  const auto place = [&sharding, batch](bool by_rank_first, TensorId tensor,
                                        const RowId& row) -> std::optional<RowId> {
    const TokenOwners& owners = sharding.of(tensor);
    const int64_t ranks = sharding.ranks();
    const int64_t rank = owners.owner(row.token);
    const int64_t block = by_rank_first ? row.batch * ranks + rank : rank * batch + row.batch;
    const auto token = owners.same_row_on(
        static_cast<int>(by_rank_first ? block / batch : block % ranks), row.token);
    if (!token) return {};
    return RowId{by_rank_first ? block % batch : block / ranks, *token, row.head};
  };
  for (const bool by_rank_first : {true, false}) {
    const auto words = [&](std::string_view where) {
      return text(
          "attention with batch rows and ranks exchanged in {}, as by a wrong all-to-all ({})",
          where, sharding.label());
    };
    const auto reread = [&failed, place, by_rank_first](TensorId tensor) {
      if (is_per_head(tensor)) return RowFinder();
      return rows_moved(failed.reader(tensor), std::bind_front(place, by_rank_first, tensor));
    };
    Inputs inputs = failed.input().inputs;
    for (auto& [tensor, input] : inputs) {
      if (!is_per_head(tensor))
        input.stored = rows_moved(input.stored, std::bind_front(place, by_rank_first, tensor));
    }
    groups.push_back({other_case(failed, words("the inputs"), failed.c(), inputs)});
    groups.push_back(
        {other_case(failed, words("the inputs and back in the results"), failed.c(), inputs)});
    groups.back().front().reread = reread;
    groups.push_back({Hypothesis{.description = words("the results"), .reread = reread}});
  }
}

// Reads a row from where its offset lands if that wraps at `limit` elements. The offset counts from
// the start of its rank's shard, or without `owners` from that of the whole tensor.
void read_wrapped(const InputTensor& input, Layout layout, const TokenOwners* owners, int64_t limit,
                  RowId row, std::span<float> values) {
  Shape shape = input.shape;
  const std::vector<int32_t>* tokens = nullptr;
  if (owners != nullptr) {
    tokens = &owners->tokens_of(owners->owner(row.token));
    shape.rows = std::ssize(*tokens);
    row.token = owners->row(row.token);
  }
  const int64_t start = row_offset(shape, layout, row) * shape.dim;
  std::vector<float> source(shape.dim);
  for (int64_t d = 0; d < shape.dim; ++d) {
    const int64_t offset = (start + d) % limit;
    if (d == 0 || offset % shape.dim == 0) {
      RowId from = row_at_offset(shape, layout, offset / shape.dim);
      if (tokens != nullptr) from.token = std::max((*tokens)[from.token], 0);
      input.read(from, source);
    }
    values[d] = source[offset % shape.dim];
  }
}

void add_wrapped_offsets(HypothesisGroups& groups, const FailedTensor& failed,
                         const Sharding* sharding, int bits, bool in_bytes) {
  using enum TensorId;
  const Case& c = failed.c();
  const auto limit_of = [&](TensorId tensor) {
    return (int64_t{1} << bits) / (in_bytes ? size_of(dtype_of(c, tensor)) : 1);
  };
  std::set<std::vector<TensorId>> choices;
  for (std::vector<TensorId> tensors :
       {std::vector{q}, {k}, {v}, {k, v}, {q, k, v}, {dout}, {q, k, v, dout}}) {
    std::erase_if(tensors, [&](TensorId tensor) {
      const int ranks = sharding != nullptr ? sharding->ranks() : 1;
      return !failed.input().inputs.contains(tensor) ||
             shape_of(c, tensor).elements() / ranks <= limit_of(tensor);
    });
    if (!tensors.empty()) choices.insert(tensors);
  }
  for (const std::vector<TensorId>& tensors : choices) {
    Inputs inputs = failed.input().inputs;
    for (const TensorId tensor : tensors) {
      inputs.at(tensor).stored =
          std::bind_front(read_wrapped, std::cref(failed.input().inputs.at(tensor)), c.layout,
                          sharding != nullptr ? &sharding->of(tensor) : nullptr, limit_of(tensor));
    }
    groups.push_back({other_case(
        failed,
        text("attention whose offsets into {}{} wrap at 2^{} {}",
             sharding != nullptr ? "each rank's " : "", join(names_of(tensors), ", ", " and "),
             bits, in_bytes ? "bytes" : "elements"),
        c, std::move(inputs))});
  }
}

}  // namespace

HypothesisGroups wrong_inputs(const FailedTensor& failed) {
  if (failed.passes == Passes::backward) return {};
  HypothesisGroups groups;
  if (failed.c().has_fp8_kv()) add_narrow_queries(groups, failed);
  add_narrow_transfers(groups, failed, nullptr);
  for (const Sharding& sharding : failed.shardings) {
    add_mixed_batches(groups, failed, sharding);
    if (is_per_query(failed.tensor)) add_narrow_transfers(groups, failed, &sharding);
  }
  for (const bool in_bytes : {false, true}) {
    for (const int bits : {32, 31, 16, 15}) {
      add_wrapped_offsets(groups, failed, nullptr, bits, in_bytes);
      if (failed.input().sharding)
        add_wrapped_offsets(groups, failed, &*failed.input().sharding, bits, in_bytes);
    }
  }
  return groups;
}

}  // namespace ringbench
