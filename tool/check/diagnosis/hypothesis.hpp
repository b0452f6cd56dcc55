// A Hypothesis names a mistake, and says what the files would hold if it had been made. It is
// believed only if they do. To add one, extend the function below that covers its kind.
#pragma once

#include "tool/base/lists.hpp"
#include "tool/check/check_result.hpp"

namespace ringbench {

// Reads the row of a file that should equal the reference's row of that id. It returns false if the
// files have no such row.
using RowFinder = std::function<bool(const RowId&, std::span<float>)>;

// Says where a row lies in a file, if anywhere.
using RowPlace = std::function<std::optional<RowId>(RowId)>;

RowFinder rows_moved(RowReader read, RowPlace place);
RowFinder rows_in_place(RowReader read);

struct Hypothesis {
  std::string description;  // It follows "out and lse match".
  // Computes what the mistake gives, for some or all rows of the result's sample. It may leave out
  // the tensors that it is not about. If it is unset, the true answer is expected.
  std::function<Expected(const Sample&, const Splits&)> recompute;
  // Undoes the mistake as a tensor is read, and returns no finder for a tensor that the hypothesis
  // is not about. If it is unset, each tensor is read as it is.
  std::function<RowFinder(TensorId)> reread;
  bool changes_forward = false;  // The gradient of one key then needs every query again.
};

// The hypotheses of a group agree about the worst row, so one test of that row can dismiss them
// all. Of those that hold, the closest is named, and the first among equals.
using HypothesisGroup = std::vector<Hypothesis>;
using HypothesisGroups = std::vector<HypothesisGroup>;

// The passes in which a mistake in the mask is sought.
enum class Passes { both, backward };

// A tensor that has wrong rows. Its hypotheses refer to all of this, and must not outlive it.
struct FailedTensor {
  const CheckResult& result;
  // These are the input's likely_shardings, any of which the tokens may have been taken to be in.
  const std::vector<Sharding>& orders;
  // The ranks may have had any of these. It is the input's own alone, if they each saved a file.
  std::span<const Sharding> shardings;
  ParallelFor& parallel;
  TensorId tensor;
  std::vector<size_t> wrong_rows;  // These index the sample's rows, the worst first.
  Passes passes = Passes::both;

  const CheckInput& input() const { return result.input; }
  const Case& c() const { return result.input.c(); }
  const reference::Mask& mask() const { return result.survey.mask; }
  const std::vector<RowId>& sampled_rows() const { return result.sample.rows_of(tensor); }
  const std::vector<ExpectedRow>& expected_rows() const { return result.expected.at(tensor); }
  const std::vector<float>& actual(size_t i) const {
    return result.tensors.at(tensor).actual[i].values;
  }
  const RowId& worst_row() const { return sampled_rows()[wrong_rows.front()]; }
  RowReader reader(TensorId output) const { return input().outputs.at(output).read; }
};

// These need no recomputing: the numbers are right but for a factor, or are in the wrong place.
HypothesisGroups wrong_factors(const FailedTensor& failed);
HypothesisGroups misplacements(const FailedTensor& failed);

// It is attention, but under another mask than was asked for.
HypothesisGroups other_masks(const FailedTensor& failed);

// Its documents have other numbers of queries.
HypothesisGroups other_query_documents(const FailedTensor& failed);

// The scales of fp8 keys and values were misapplied, or latent keys were misread.
HypothesisGroups wrong_kv_scales(const FailedTensor& failed);
HypothesisGroups latent_mistakes(const FailedTensor& failed);

// It has other scores, or another grouping of heads.
HypothesisGroups other_attentions(const FailedTensor& failed);

// It has the scale that best fits the wrong rows, rounded to more and more digits.
HypothesisGroups fitted_scales(const FailedTensor& failed);

// A ring has missed or repeated whole blocks, or a kernel has missed or repeated a tile.
HypothesisGroups miscounted_blocks(const FailedTensor& failed);
HypothesisGroups miscounted_tiles(const FailedTensor& failed);

// A ring has masked its blocks by the wrong positions.
HypothesisGroups ring_mistakes(const FailedTensor& failed);

// Ranks that split the query heads have not exchanged results, or have misplaced their keys.
HypothesisGroups dcp_mistakes(const FailedTensor& failed);

// The parts are right in themselves, but wrongly put together.
HypothesisGroups assembly_mistakes(const FailedTensor& failed);

// The inputs were read from the wrong place, or sent in too few bits.
HypothesisGroups wrong_inputs(const FailedTensor& failed);

// The LSE was kept in too few bits.
HypothesisGroups rounded_lses(const FailedTensor& failed);

// The files hold case `c` of `inputs`, under the true mask.
Hypothesis other_case(const FailedTensor& failed, std::string description, const Case& c,
                      Inputs inputs);

// The files hold attention under another mask, in `failed.passes`. Most hypotheses are never
// tried, so the mask is made only when it is needed.
Hypothesis other_mask(const FailedTensor& failed, std::string description,
                      std::function<reference::Mask()> make_mask);

// A mask that reaches every key, and gives each pair this bias.
using PairBias = std::function<double(const reference::Row& query, int64_t key)>;
reference::Mask mask_of_pairs(const FailedTensor& failed, PairBias bias);

// The true mask, with each pair counted this many times.
using PairCount = std::function<int(const reference::Row& query, int64_t key)>;
reference::Mask mask_of_counts(const FailedTensor& failed, PairCount count);

// An oracle for the true case, but for what is given.
Oracle oracle_with(const FailedTensor& failed, const Case& c, Inputs inputs, reference::Mask mask);

// The true rows of one tensor, without their parts. `rows` must be in the result's sample.
std::vector<ExpectedRow> true_rows(const CheckResult& result, TensorId tensor,
                                   const std::vector<RowId>& rows);

// Adds a multiple of `term` to `sum`. Their sizes and bounds add too.
void add_scaled(ExpectedRow& sum, double factor, const ExpectedRow& term);

// The squared error of a row, over what rounding is expected to give it.
double misfit_of(std::span<const float> actual, const ExpectedRow& expected);

// Gives the input's own sharding, and each other kind over as many ranks. If it has none, this
// gives each kind over the usual counts of ranks.
std::vector<Sharding> likely_shardings(const CheckInput& input);

// Two tensors can be mistaken for each other only if this holds.
inline bool same_shape(const Shape& a, const Shape& b) {
  return a.batch == b.batch && a.rows == b.rows && a.heads == b.heads && a.dim == b.dim;
}

}  // namespace ringbench
