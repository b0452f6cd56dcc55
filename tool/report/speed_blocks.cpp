#include "tool/report/speed_blocks.hpp"

#include <algorithm>

#include "tool/base/text.hpp"
#include "tool/doctor/norms.hpp"
#include "tool/doctor/pairs.hpp"
#include "tool/report/numbers.hpp"

namespace ringbench {
namespace {

// More columns of figures than this do not fit a terminal.
constexpr size_t kMostRanksInFigures = 12;
// Of a longer list of ranks or links, only so many of the slowest are shown.
constexpr size_t kSlowestShown = 8;

Tone tone_against(const Norm& norm, double rate) {
  return norm.is_missed_by(rate) ? Tone::bad : Tone::plain;
}

double share_of_norm(const Norm& norm, double rate) { return norm.rate > 0 ? rate / norm.rate : 1; }

// The places of the lowest shares, from the lowest up.
std::vector<size_t> slowest_places(const std::vector<double>& shares) {
  std::vector<size_t> places(shares.size());
  for (size_t i = 0; i < places.size(); ++i) places[i] = i;
  std::ranges::stable_sort(places, {}, [&](size_t i) { return shares[i]; });
  places.resize(std::min(places.size(), kSlowestShown));
  return places;
}

TableRow rank_speed_row(const Speeds& speeds, const Norms& norms, size_t rank) {
  const RankSpeed& speed = speeds.ranks[rank];
  const Tone tone = tone_against(norms.ranks[rank], speed.tflops);
  return {{"rank", text("{}", rank)},
          {"host", speed.host},
          {"device", speed.device},
          {"pinned to", join(speed.cpus, ",")},
          {"TFLOP/s", rate_text(speed.tflops), tone},
          {"of typical", saved_share_text(share_of_norm(norms.ranks[rank], speed.tflops)), tone},
          {.value = speed.throttled ? "throttled" : "", .tone = Tone::bad}};
}

Table rank_speeds_table(const Speeds& speeds, const Norms& norms) {
  Table table{.caption = "Each rank's forward pass"};
  if (speeds.ranks.size() <= kMostRanksInFigures) {
    for (size_t rank = 0; rank < speeds.ranks.size(); ++rank)
      table.rows.push_back(rank_speed_row(speeds, norms, rank));
    return table;
  }
  std::vector<double> rates;
  rates.reserve(speeds.ranks.size());
  for (const RankSpeed& rank : speeds.ranks) rates.push_back(rank.tflops);
  table.caption = text("The slowest of {} ranks' forward passes; {} TFLOP/s is typical",
                       grouped(std::ssize(rates)), rate_text(typical_tflops(speeds)));
  for (const size_t rank : slowest_places(rates))
    table.rows.push_back(rank_speed_row(speeds, norms, rank));
  return table;
}

// `cell_of` gives the value and the tone for a place in the pairs.
Table link_matrix(const Speeds& speeds, std::string caption,
                  const std::function<Cell(size_t)>& cell_of) {
  Table table{.caption = std::move(caption)};
  for (size_t from = 0; from < speeds.ranks.size(); ++from) {
    TableRow& row = table.rows.emplace_back(TableRow{{"from", text("{}", from)}});
    for (size_t to = 0; to < speeds.ranks.size(); ++to)
      row.push_back({text("to {}", to), "-", Tone::faint});
  }
  for (size_t i = 0; i < speeds.pairs.size(); ++i) {
    Cell& cell = table.rows[speeds.pairs[i].from][speeds.pairs[i].to + 1];
    const Cell filled = cell_of(i);
    cell.value = filled.value;
    cell.tone = filled.tone;
  }
  return table;
}

void add_link_figures(DocumentBlocks& blocks, const Speeds& speeds, const Norms& norms) {
  blocks.emplace_back(link_matrix(speeds, "GB/s from each rank to each other", [&](size_t i) {
    const double rate = speeds.pairs[i].gb_per_s;
    return Cell{.value = rate_text(rate), .tone = tone_against(norms.pairs[i], rate)};
  }));
  blocks.emplace_back(link_matrix(speeds, "Latency in microseconds", [&](size_t i) {
    return Cell{.value = rate_text(speeds.pairs[i].latency_us)};
  }));
}

// A character for each link, so that a slow rank shows as a cross and a slow host as a band.
void add_link_map(DocumentBlocks& blocks, const Speeds& speeds, const std::vector<double>& shares) {
  constexpr size_t kRanksInAGroup = 8;
  constexpr double kLeastOrdinaryShare = 0.8;
  const auto column = [](size_t rank) { return rank + rank / kRanksInAGroup; };
  const size_t ranks = speeds.ranks.size();
  std::vector<std::string> rows(ranks, std::string(column(ranks - 1) + 1, ' '));
  for (size_t i = 0; i < shares.size(); ++i) {
    char mark = '.';
    if (shares[i] < kLeastOrdinaryShare)
      mark = static_cast<char>('0' + static_cast<int>(10 * shares[i]));
    rows[speeds.pairs[i].from][column(speeds.pairs[i].to)] = mark;
  }
  Preformatted map{.lines = {"to"}};
  for (size_t rank = 0; rank < ranks; ++rank) {
    if (rank % kRanksInAGroup == 0) map.lines.front() += text(" {:<{}}", rank, kRanksInAGroup);
    map.lines.push_back(text("{:>2} {}  {}", rank, rows[rank], speeds.ranks[rank].host));
  }
  map.lines.front() = std::string(trim(map.lines.front()));
  blocks.emplace_back(Paragraph{
      .words = text("The link from each row's rank to each column's. A dot is at least {} of the "
                    "typical rate for its kind, and a digit counts tenths of that rate.",
                    percent_text(kLeastOrdinaryShare)),
      .wrap = Wrap::flush});
  blocks.emplace_back(std::move(map));
}

Table slowest_links_table(const Speeds& speeds, const Norms& norms,
                          const std::vector<double>& shares) {
  Table table{.caption = text("The slowest of {} links", grouped(std::ssize(shares)))};
  if (std::ssize(speeds.ranks) > kMostRanksWithEveryPair) table.caption += ", which are a sample";
  for (const bool between_hosts : {false, true}) {
    const double typical = typical_gb_per_s(speeds, between_hosts);
    if (typical == 0) continue;
    table.caption += text("; {} GB/s is typical {}", rate_text(typical),
                          between_hosts ? "between hosts" : "within a host");
  }
  for (const size_t i : slowest_places(shares)) {
    const PairSpeed& pair = speeds.pairs[i];
    const Tone tone = tone_against(norms.pairs[i], pair.gb_per_s);
    table.rows.push_back({{"from", text("{}", pair.from)},
                          {"on", speeds.ranks[pair.from].host},
                          {"to", text("{}", pair.to)},
                          {"on", speeds.ranks[pair.to].host},
                          {"GB/s", rate_text(pair.gb_per_s), tone},
                          {"of typical", saved_share_text(shares[i]), tone},
                          {"latency", duration_text(pair.latency_us / 1e6)}});
  }
  return table;
}

void add_sentences(ItemList& list, const std::vector<std::string>& sentences,
                   std::string_view prefix = "") {
  constexpr size_t kMostSentences = 20;
  for (size_t i = 0; i < std::min(sentences.size(), kMostSentences); ++i)
    list.add(text("{}{}", prefix, sentences[i]));
  if (sentences.size() > kMostSentences)
    list.add(text("The JSON has {} more.", sentences.size() - kMostSentences));
}

Callout expect_callout(const ExpectVerdict& verdict) {
  Callout callout{.tone = Tone::bad};
  if (!verdict.shortfalls.empty()) {
    callout.title = text("Well below {}:", verdict.profile);
  } else if (!verdict.met()) {
    callout.title = text("Cannot be held to {}:", verdict.profile);
  } else {
    callout = {.tone = Tone::good,
               .title = text("No rank or link is well below {}.", verdict.profile)};
  }
  add_sentences(callout.details, verdict.shortfalls);
  add_sentences(callout.details, verdict.not_compared, "not compared: ");
  add_sentences(callout.details, verdict.notes, "note: ");
  return callout;
}

}  // namespace

DocumentBlocks speed_blocks(const Report& report) {
  const Speeds& speeds = report.doctor->speeds;
  if (speeds.ranks.empty()) return {};
  const Norms norms = peer_norms(speeds, report.profile.value_or(Profile{}).placement);
  DocumentBlocks blocks = {rank_speeds_table(speeds, norms)};
  if (speeds.pairs.empty()) return blocks;
  if (speeds.ranks.size() <= kMostRanksInFigures) {
    add_link_figures(blocks, speeds, norms);
    return blocks;
  }
  std::vector<double> shares(speeds.pairs.size());
  for (size_t i = 0; i < shares.size(); ++i)
    shares[i] = share_of_norm(norms.pairs[i], speeds.pairs[i].gb_per_s);
  if (std::ssize(speeds.ranks) <= kMostRanksWithEveryPair) add_link_map(blocks, speeds, shares);
  blocks.emplace_back(slowest_links_table(speeds, norms, shares));
  return blocks;
}

std::vector<Callout> speed_callouts(const Report& report) {
  const Readiness& readiness = *report.doctor;
  const bool shares_devices = report.profile && report.profile->placement.oversubscribed;
  std::vector<Callout> callouts;
  if (!readiness.outliers.empty()) {
    callouts.push_back(
        {.tone = Tone::bad, .title = counted(std::ssize(readiness.outliers), "outlier") + ":"});
    add_sentences(callouts.back().details, readiness.outliers);
  } else if (readiness.speeds.ranks.size() > 1) {
    // The only link of two ranks has no peer.
    const bool links_were_judged = !shares_devices && readiness.speeds.ranks.size() > 2;
    callouts.push_back({.tone = Tone::good,
                        .title = text("No {} is well below its peers.",
                                      links_were_judged ? "rank or link" : "rank")});
  }
  if (shares_devices && !callouts.empty())
    callouts.back().details.add(
        "note: the ranks share cores or GPUs, so their links are not judged.");
  if (readiness.expect) callouts.push_back(expect_callout(*readiness.expect));
  return callouts;
}

std::string speed_doubts(const Readiness& readiness) {
  std::vector<std::string> doubts;
  if (!readiness.outliers.empty())
    doubts.push_back("it has " + counted(std::ssize(readiness.outliers), "outlier"));
  if (const auto& verdict = readiness.expect; verdict && !verdict->met()) {
    doubts.emplace_back(verdict->shortfalls.empty()
                            ? "it could not be compared with what is expected"
                            : "it is slower than expected");
  }
  return join(doubts, " and ");
}

}  // namespace ringbench
