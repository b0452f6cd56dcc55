// An outline is what `ringbench plan` says about a case: who owns, computes and sends what.
#pragma once

#include "tool/plan/cost.hpp"

namespace ringbench {

// Ranks and their steps both grow with the rank count, so beyond this many ranks only a few are
// walked through.
constexpr int kMostRanksWalked = 64;
constexpr int kMostRanksShown = 8;

struct RankOutline {
  int64_t queries = 0;  // the tokens that it is given
  int64_t keys = 0;
  Heads own_heads;   // the query heads that it is given
  Heads heads;       // the heads that it computes
  double pairs = 0;  // summed over them
  std::optional<RankCost> cost;
  // With a cost and a backward pass: its mean turn's pairs over its busiest turn's.
  std::optional<double> turn_balance;
};

// The scores in coarse cells, queries down and keys across: the fraction of a cell's visible pairs
// that one rank computes, or nothing where none is visible.
using Picture = std::vector<std::vector<std::optional<double>>>;

struct Outline {
  Case c;
  std::optional<std::string> why_unsupported;  // if there is one, nothing below is filled in
  std::vector<RankOutline> ranks;
  std::map<int, Picture> shown;  // the first, last, busiest and idlest ranks, and some between
  int busiest = 0;
  int64_t steps = 0;
  double balance = 1;  // the mean rank's pairs over the busiest rank's
  double ceiling = 1;

  // The backward pass's turns are its steps from the first with pairs to the last, but for those in
  // which the ranks only copy. These three cover the ranks that have a cost.
  std::vector<int64_t> turns;
  double busiest_turn_pairs = 0;
  std::optional<double> turn_balance;  // the mean turn of any rank over the busiest
};

Outline outline_of(const Case& c);

}  // namespace ringbench
