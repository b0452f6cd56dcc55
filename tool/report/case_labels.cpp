#include "tool/report/case_labels.hpp"

#include <algorithm>
#include <cmath>

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

// One thing about a case. Its phrase is empty where it has its ordinary value.
struct Trait {
  std::string phrase;
  std::string heading = {};  // without one, it goes in the "options" column
  std::string value = {};
};

std::string only_if(bool condition, std::string phrase) {
  return condition ? std::move(phrase) : "";
}

std::string list_phrase(std::string_view name, const std::vector<int64_t>& list) {
  if (list.empty()) return "";
  if (list.size() <= 4) return text("{} {}", name, join(list, ","));
  const auto [least, most] = std::ranges::minmax(list);
  return text("{} {} of {}", list.size(), name,
              least == most ? text("{}", most) : text("{}-{}", least, most));
}

std::vector<Trait> traits_of(const Case& c) {
  const std::string heads =
      c.heads == c.kv_heads ? text("{}", c.heads) : text("{}:{}", c.heads, c.kv_heads);
  const std::string dim =
      c.head_dim == c.value_dim ? text("{}", c.head_dim) : text("{}/{}", c.head_dim, c.value_dim);
  const std::string dtype(name_of(c.dtype));
  const std::string mask(name_of(c.mask));
  const bool cross = c.query_len != c.seq_len;
  return {
      {only_if(cross, c.query_len == 1 ? "1 query" : text("{} queries", grouped(c.query_len))),
       "queries", abbreviated(c.query_len)},
      {only_if(c.batch > 1, text("batch {}", c.batch)), "batch", text("{}", c.batch)},
      {heads + (c.heads == 1 ? " head" : " heads"), "heads", heads},
      {"head dim " + dim, "dim", dim},
      {dtype, "dtype", dtype},
      {c.mask == Mask::none ? "no mask" : mask, "mask", mask},
      {list_phrase("lengths", c.lengths)},
      {list_phrase("query lengths", c.query_lengths)},
      {list_phrase("documents", c.documents)},
      {only_if(c.window > 0, "window " + abbreviated(c.window))},
      {only_if(c.scale != 1 / std::sqrt(c.head_dim), text("scale {:g}", c.scale))},
      {only_if(c.softcap > 0, text("softcap {:g}", c.softcap))},
      {only_if(c.alibi, "alibi")},
      {only_if(c.sinks, "sinks")},
      {only_if(c.dropout > 0, text("dropout {:g}", c.dropout))},
      {only_if(c.backward, "backward")},
      {only_if(c.layout != Layout::bshd, std::string(name_of(c.layout)))},
      {only_if(c.packing != Packing::separate && !c.layer, std::string(name_of(c.packing)))},
      {only_if(c.page_size > 0, text("pages of {}", c.page_size))},
      {only_if(c.ring_seq_size > 0, text("chunks of {}", c.ring_seq_size))},
      {only_if(c.ulysses_size > 0, text("groups of {}", c.ulysses_size))},
      {only_if(c.layer.dim > 0, text("layer of width {}", c.layer.dim))},
      {only_if(c.layer.rotary, "rotary")},
      {only_if(!c.layer.auto_shard_seq, "no auto-shard")},
      {only_if(!c.layer.ring_attn, "no ring")},
      {only_if(c.seed != 0, text("seed {}", c.seed))},
  };
}

}  // namespace

CaseLabels::CaseLabels(const std::vector<const Case*>& cases) {
  if (cases.empty()) return;
  const std::vector<Trait> first = traits_of(*cases.front());
  differs_.resize(first.size());
  for (const Case* c : cases) {
    const std::vector<Trait> traits = traits_of(*c);
    for (size_t i = 0; i < first.size(); ++i)
      differs_[i] = differs_[i] || traits[i].phrase != first[i].phrase;
  }
  std::vector<std::string> phrases;
  for (size_t i = 0; i < first.size(); ++i) {
    if (!differs_[i] && !first[i].phrase.empty()) phrases.push_back(first[i].phrase);
  }
  shared_ = join(phrases);
}

std::vector<Cell> CaseLabels::problem_cells(const Case& c) const {
  std::vector<Cell> cells = {{"tokens", abbreviated(c.seq_len)}};
  std::vector<std::string> options;
  const std::vector<Trait> traits = traits_of(c);
  for (size_t i = 0; i < traits.size(); ++i) {
    if (!differs_[i]) continue;
    if (!traits[i].heading.empty()) cells.push_back({traits[i].heading, traits[i].value});
    if (traits[i].heading.empty() && !traits[i].phrase.empty()) options.push_back(traits[i].phrase);
  }
  cells.push_back({"options", join(options)});
  return cells;
}

std::vector<Cell> CaseLabels::cells(const Case& c) const {
  std::vector<Cell> cells = problem_cells(c);
  cells.insert(cells.begin(), {{"algorithm", c.algorithm}, {"ranks", text("{}", c.ranks)}});
  return cells;
}

std::string CaseLabels::name(const Case& c) const {
  std::vector<std::string> parts = {c.algorithm, counted(c.ranks, "rank"),
                                    abbreviated(c.seq_len) + " tokens"};
  const std::vector<Trait> traits = traits_of(c);
  for (size_t i = 0; i < traits.size(); ++i) {
    if (differs_[i] && !traits[i].phrase.empty()) parts.push_back(traits[i].phrase);
  }
  return join(parts);
}

}  // namespace ringbench
