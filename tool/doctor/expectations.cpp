#include "tool/doctor/expectations.hpp"

#include <algorithm>

#include "tool/base/text.hpp"
#include "tool/doctor/slow_sentences.hpp"
#include "tool/formats/configs/hardware_json.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

// A framework's profile has another library's kernel, which may well be faster than ringbench's.
constexpr double kLeastShareOfOtherKernel = 0.5;
// An assumed rate is an all-reduce's, which can use 32 of NCCL's channels. A send may get only 4.
constexpr double kLeastShareOfAssumedLink = 0.1;

std::optional<std::string> why_ranks_differ(const ExpectedHardware& expected, const Profile& now) {
  const DeviceKind device = expected.hardware.profile.placement.device;
  if (device != now.placement.device) {
    return text(
        "the profile's device is {}, and this run's is {}; give a profile of this kind of device.",
        name_of(device), name_of(now.placement.device));
  }
  if (device == DeviceKind::cpu && expected.threads && *expected.threads != now.placement.threads) {
    return text("the profile's ranks have {}, and this run's have {}; give --threads {}.",
                counted(*expected.threads, "thread"), now.placement.threads, *expected.threads);
  }
  return {};
}

// Whether the same ranks share hosts. The names may differ, as they do from one job to the next.
bool has_same_layout(const Speeds& earlier, const Speeds& now) {
  const auto layout = [](const Speeds& speeds) {
    std::map<std::string, size_t> numbers;
    std::vector<size_t> hosts;
    hosts.reserve(speeds.ranks.size());
    for (const RankSpeed& rank : speeds.ranks)
      hosts.push_back(numbers.try_emplace(rank.host, numbers.size()).first->second);
    return hosts;
  };
  return layout(earlier) == layout(now);
}

// The share of the profile's rate that is left at a shorter length, where each row's overhead
// weighs more. A slow device is measured at a shorter length, and a noisy profile can overstate the
// overhead, so the allowance is capped.
double share_at_length(const Profile::Rate& rate, int64_t seq_len) {
  constexpr double kLeastShare = 0.8;
  const auto efficiency = [&](int64_t length) {
    const double keys = static_cast<double>(length + 1) / 2;
    return keys / (keys + rate.overhead_keys);
  };
  return std::clamp(efficiency(seq_len) / efficiency(rate.seq_len), kLeastShare, 1.0);
}

std::vector<Norm> expected_rank_norms(const ExpectedHardware& expected, const Profile& now,
                                      const Speeds& speeds) {
  const Profile::Rate& forward = expected.hardware.profile.forward_tflops;
  const double typical =
      expected.speeds.ranks.empty() ? forward.value : typical_tflops(expected.speeds);
  const bool rank_by_rank = has_same_layout(expected.speeds, speeds);
  const double length_share = share_at_length(forward, now.forward_tflops.seq_len);
  double least_share = least_rank_share(now.placement.device);
  if (expected.hardware.framework_stack) least_share = kLeastShareOfOtherKernel;
  std::vector<Norm> norms;
  for (size_t rank = 0; rank < speeds.ranks.size(); ++rank) {
    double rate = rank_by_rank ? expected.speeds.ranks[rank].tflops : typical;
    // The profile's rate is a second figure for rank 0, and the better one counts. On a GPU it is
    // of short bursts, which a sustained load need not match.
    if (rank == 0 && now.placement.device == DeviceKind::cpu) rate = std::max(rate, forward.value);
    norms.push_back({.rate = rate * length_share, .least_share = least_share});
  }
  return norms;
}

// Transfers between ranks that share devices show how those are scheduled, not what a link carries.
std::optional<std::string> why_links_say_little(const ExpectedHardware& expected,
                                                const Profile& now) {
  if (now.ranks == 1) return {};
  if (now.placement.oversubscribed)
    return "the links, because this run's ranks share cores or GPUs; give fewer --ranks.";
  if (expected.hardware.profile.placement.oversubscribed)
    return "the links, because the profile's ranks shared cores or GPUs; make it with fewer "
           "--ranks.";
  return {};
}

// What a link of one kind should carry, if the earlier run did not measure that very link.
Norm expected_link_norm(const ExpectedHardware& expected, bool between_hosts) {
  if (const double typical = typical_gb_per_s(expected.speeds, between_hosts); typical > 0)
    return {.rate = typical, .least_share = kLeastLinkShare};
  const Hardware& hardware = expected.hardware;
  const Profile& profile = hardware.profile;
  if (between_hosts) {
    if (!hardware.network) return {};
    return {.rate = hardware.network->gb_per_s, .least_share = kLeastLinkShare};
  }
  const auto ring = std::ranges::find(profile.links, Exchange::ring, &Profile::Link::exchange);
  if (ring == profile.links.end() || hardware.node_links_assumed) return {};
  return {.rate = ring->gb_per_s,
          .least_share = hardware.ring_rate_assumed ? kLeastShareOfAssumedLink : kLeastLinkShare};
}

std::vector<Norm> expected_pair_norms(const ExpectedHardware& expected, const Speeds& speeds) {
  std::map<std::pair<int, int>, double> earlier;
  if (has_same_layout(expected.speeds, speeds)) {
    for (const PairSpeed& pair : expected.speeds.pairs)
      earlier[{pair.from, pair.to}] = pair.gb_per_s;
  }
  const Norm within = expected_link_norm(expected, /*between_hosts=*/false);
  const Norm between = expected_link_norm(expected, /*between_hosts=*/true);
  std::vector<Norm> norms;
  for (const PairSpeed& pair : speeds.pairs) {
    Norm& norm = norms.emplace_back(speeds.crosses_hosts(pair) ? between : within);
    if (const auto own = earlier.find({pair.from, pair.to}); own != earlier.end())
      norm.rate = own->second;
  }
  return norms;
}

std::vector<std::string> links_not_compared(const Speeds& speeds, const Norms& norms) {
  std::set<std::string> sentences;
  for (size_t i = 0; i < speeds.pairs.size(); ++i) {
    if (norms.pairs[i].rate > 0) continue;
    sentences.insert(text(
        "the profile has no rate for a link {}; give doctor's JSON from a run that had such links.",
        speeds.crosses_hosts(speeds.pairs[i]) ? "between hosts" : "within a host"));
  }
  return {sentences.begin(), sentences.end()};
}

// The differences that may explain a shortfall, or make a pass mean less.
std::vector<std::string> expectation_notes(const ExpectedHardware& expected, const Profile& now) {
  const Hardware& hardware = expected.hardware;
  std::vector<std::string> notes;
  if (!hardware.device_names.empty() && !describes(hardware, now.name)) {
    notes.push_back(text("the profile is of {}, and this machine has {}.",
                         join(hardware.device_names, ", ", " or "), now.name));
  }
  const std::string& kernel = hardware.profile.placement.kernel;
  if (hardware.framework_stack) {
    notes.push_back(
        text("the profile's attention rate was measured with another library, so a rank passes at "
             "{:.0f}% of it.",
             100 * kLeastShareOfOtherKernel));
  } else if (!kernel.empty() && kernel != now.placement.kernel) {
    notes.push_back(
        text("the profile's kernel is {}, and this run's is {}.", kernel, now.placement.kernel));
  }
  if (now.ranks == 1) {
    notes.emplace_back("one rank has no links, so none were compared.");
    return notes;
  }
  if (hardware.ring_rate_assumed) {
    notes.push_back(
        text("the profile's rate within a host was measured with an all-reduce, which is faster "
             "than a single send, so a link passes at {:.0f}% of it.",
             100 * kLeastShareOfAssumedLink));
  }
  if (expected.transport && *expected.transport != now.placement.transport) {
    notes.push_back(text("the profile's transport is {}, and this run's is {}.",
                         name_of(*expected.transport), name_of(now.placement.transport)));
  }
  return notes;
}

}  // namespace

Norms expected_norms(const ExpectedHardware& expected, const Profile& now, const Speeds& speeds) {
  Norms norms{.ranks = std::vector<Norm>(speeds.ranks.size()),
              .pairs = std::vector<Norm>(speeds.pairs.size()),
              .source = "that is expected"};
  if (why_ranks_differ(expected, now)) return norms;
  norms.ranks = expected_rank_norms(expected, now, speeds);
  if (!why_links_say_little(expected, now)) norms.pairs = expected_pair_norms(expected, speeds);
  return norms;
}

ExpectVerdict compare_with_expected(const ExpectedHardware& expected,
                                    const std::optional<Profile>& now, const Speeds& speeds,
                                    bool ranks_were_chosen) {
  ExpectVerdict verdict{.profile = expected.name};
  if (!now) {
    verdict.not_compared = {"nothing was measured, because a trial failed."};
    return verdict;
  }
  if (const auto reason = why_ranks_differ(expected, *now)) {
    verdict.not_compared = {*reason};
    return verdict;
  }
  const Norms norms = expected_norms(expected, *now, speeds);
  verdict.shortfalls = describe_slow(speeds, norms);
  if (const auto reason = why_links_say_little(expected, *now)) {
    verdict.not_compared = {*reason};
  } else {
    verdict.not_compared = links_not_compared(speeds, norms);
  }
  if (!ranks_were_chosen && now->ranks < expected.measured_ranks) {
    verdict.not_compared.push_back(
        text("the earlier run had {} ranks, and this one has {}; give --ranks {} if that is meant.",
             expected.measured_ranks, now->ranks, now->ranks));
  }
  verdict.notes = expectation_notes(expected, *now);
  return verdict;
}

}  // namespace ringbench
