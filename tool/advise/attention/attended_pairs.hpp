// This finds the share of a dense plan's pairs that a layer attends to, when its keys are
// compressed or picked, or its sequence is several documents.
#pragma once

#include <map>
#include <mutex>
#include <span>

#include "tool/advise/attention/layer_cases.hpp"
#include "tool/plan/visibility.hpp"

namespace ringbench {

// Counting many documents' pairs is slow, so it keeps the counts, and threads may share it. It
// refers to the lists, which must outlive it. All its cases have the same keys and queries.
class AttendedPairs {
 public:
  AttendedPairs(std::span<const int64_t> documents, std::span<const int64_t> query_documents)
      : documents_(documents), query_documents_(query_documents) {}

  // Sets the part's `scale.pairs`. With documents it may also change the case's mask, so that the
  // plan has work and traffic at the hops at which a plan with the documents would.
  void account_for(LayerPart& part);

 private:
  // These are the counts under one mask, for one batch row.
  struct PackedMask {
    Mask mask = Mask::causal;
    MaskEdges edges;
    Visibility visibility;
    std::map<int, double> busiest_by_blocks;
  };

  double busiest_packed_block(const Case& c, int blocks);
  double share_within_documents(Case& c);
  double share_selected(const Case& c, int64_t selected_tokens);

  std::span<const int64_t> documents_;
  std::span<const int64_t> query_documents_;
  std::mutex mutex_;
  std::vector<PackedMask> masks_;
};

}  // namespace ringbench
