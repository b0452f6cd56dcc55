#include "tool/doctor/slow_sentences.hpp"

#include <algorithm>

#include "tool/base/text.hpp"

namespace ringbench {
namespace {

using Links = std::vector<size_t>;  // Places in a Speeds' pairs. Each direction is a link.

std::string against_norm(double rate, std::string_view unit, const Norm& norm,
                         std::string_view source) {
  return text("{:.4g} {}, {:.3g}% of the {:.4g} {}", rate, unit, 100 * rate / norm.rate, norm.rate,
              source);
}

class SlowDescriber {
 public:
  SlowDescriber(const Speeds& speeds, const Norms& norms)
      : speeds_(speeds), norms_(norms), unexplained_(slow_parts(speeds, {norms})) {}

  std::vector<std::string> describe() {
    for (const size_t rank : unexplained_.ranks) describe_compute(static_cast<int>(rank));
    for (const bool between_hosts : {false, true}) describe_links(between_hosts);
    describe_single_links();
    std::vector<std::string> sentences;
    sentences.reserve(clauses_by_rank_.size() + others_.size());
    for (const auto& [rank, clauses] : clauses_by_rank_)
      sentences.push_back(text("{} {}.", name(rank), join(clauses, "; it ")));
    sentences.insert(sentences.end(), others_.begin(), others_.end());
    return sentences;
  }

 private:
  std::string name(int rank) const {
    const RankSpeed& speed = speeds_.ranks[rank];
    std::string device = speed.device;
    if (!speed.cpus.empty()) device += " " + join(speed.cpus, ",");
    return text("rank {} ({} on {})", rank, device, speed.host);
  }

  void describe_compute(int rank) {
    const RankSpeed& speed = speeds_.ranks[rank];
    std::string clause =
        "computes at " + against_norm(speed.tflops, "TFLOP/s", norms_.ranks[rank], norms_.source);
    if (speed.throttled) clause += ", with its clock throttled";
    clauses_by_rank_[rank].push_back(clause);
  }

  Links unexplained_among(const Links& links) const {
    Links slow = links;
    std::erase_if(slow, [&](size_t i) { return !unexplained_.pairs.contains(i); });
    return slow;
  }

  // The share of these links that is slow and not yet explained. One pair of ranks says nothing
  // about what it is a part of, so for that it is 0.
  double slow_share(const Links& links) const {
    const Links slow = unexplained_among(links);
    std::set<std::pair<int, int>> pairs;
    for (const size_t i : slow)
      pairs.insert(std::minmax(speeds_.pairs[i].from, speeds_.pairs[i].to));
    if (pairs.size() < 2) return 0;
    return static_cast<double>(slow.size()) / static_cast<double>(links.size());
  }

  // Marks the links as explained, and returns the figures of the worst.
  std::string explain(const Links& slow) {
    for (const size_t i : slow) unexplained_.pairs.erase(i);
    const size_t worst = std::ranges::min(
        slow, {}, [&](size_t i) { return speeds_.pairs[i].gb_per_s / norms_.pairs[i].rate; });
    return against_norm(speeds_.pairs[worst].gb_per_s, "GB/s", norms_.pairs[worst], norms_.source);
  }

  std::string explain_group(const Links& links, std::string_view kind) {
    const Links slow = unexplained_among(links);
    return text("is slow on {} of its {} links {}, down to {}", slow.size(), links.size(), kind,
                explain(slow));
  }

  // Calls `blame` on each owner that has at least `least_share` of its links slow. The worst go
  // first, so that those at the other end of their links are cleared.
  template <class Owner, class Blame>
  void blame_owners(const std::map<Owner, Links>& links_by_owner, double least_share, Blame blame) {
    std::multimap<double, Owner, std::greater<>> worst_first;
    for (const auto& [owner, links] : links_by_owner) worst_first.emplace(slow_share(links), owner);
    for (const auto& [share, owner] : worst_first) {
      if (slow_share(links_by_owner.at(owner)) >= least_share) blame(owner);
    }
  }

  void describe_links(bool between_hosts) {
    const char* kind = between_hosts ? "between hosts" : "within the host";
    Links all;
    std::map<int, Links> by_rank;
    std::map<std::string, Links> by_host;
    for (size_t i = 0; i < speeds_.pairs.size(); ++i) {
      const PairSpeed& pair = speeds_.pairs[i];
      if (speeds_.crosses_hosts(pair) != between_hosts) continue;
      all.push_back(i);
      by_rank[pair.from].push_back(i);
      by_rank[pair.to].push_back(i);
      by_host[speeds_.ranks[pair.from].host].push_back(i);
      if (between_hosts) by_host[speeds_.ranks[pair.to].host].push_back(i);
    }
    const auto blame_rank = [&](int rank) {
      clauses_by_rank_[rank].push_back(explain_group(by_rank[rank], kind));
    };
    const auto blame_host = [&](const std::string& host) {
      others_.push_back(text("host {} {}.", host, explain_group(by_host[host], kind)));
    };
    // A host is blamed only for more links than one of its ranks has.
    for (const auto& [rank, links] : by_rank) {
      const auto host = by_host.find(speeds_.ranks[rank].host);
      if (host != by_host.end() && host->second.size() == links.size()) by_host.erase(host);
    }
    constexpr double kNearlyAll = 0.75;
    constexpr double kOneDirection = 0.5;
    if (between_hosts && slow_share(all) >= kNearlyAll)
      others_.push_back(text("the network {}.", explain_group(all, kind)));
    blame_owners(by_host, kNearlyAll, blame_host);
    // Whatever holds up a rank's arithmetic can hold up its transfers too.
    for (const size_t slow_rank : unexplained_.ranks) {
      const int rank = static_cast<int>(slow_rank);
      if (!unexplained_among(by_rank[rank]).empty()) blame_rank(rank);
    }
    blame_owners(by_rank, kOneDirection, blame_rank);
  }

  void describe_single_links() {
    std::map<std::pair<int, int>, Links> by_pair;
    for (const size_t i : unexplained_.pairs)
      by_pair[std::minmax(speeds_.pairs[i].from, speeds_.pairs[i].to)].push_back(i);
    for (const auto& [ranks, slow] : by_pair) {
      const PairSpeed& pair = speeds_.pairs[slow.front()];
      std::string link = text("from {} to {}", name(pair.from), name(pair.to));
      if (slow.size() > 1) link = text("between {} and {}", name(ranks.first), name(ranks.second));
      others_.push_back(text("the link {} carries {}.", link, explain(slow)));
    }
  }

  const Speeds& speeds_;
  const Norms& norms_;
  Parts unexplained_;
  std::map<int, std::vector<std::string>> clauses_by_rank_;
  std::vector<std::string> others_;
};

}  // namespace

std::vector<std::string> describe_slow(const Speeds& speeds, const Norms& norms) {
  return SlowDescriber(speeds, norms).describe();
}

}  // namespace ringbench
