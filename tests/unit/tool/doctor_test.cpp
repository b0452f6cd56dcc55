// The rules by which `doctor` picks pairs, names outliers and judges --expect, on made-up figures.
#include <gtest/gtest.h>

#include "tool/base/text.hpp"
#include "tool/doctor/expectations.hpp"
#include "tool/doctor/pairs.hpp"
#include "tool/doctor/slow_sentences.hpp"
#include "tool/formats/configs/hardware_json.hpp"
#include "tool/formats/results/result_json.hpp"
#include "tool/report/document/terminal_text.hpp"
#include "tool/report/summaries/doctor_summary.hpp"

namespace ringbench {
namespace {

using Sentences = std::vector<std::string>;

std::vector<int> even_hosts(int hosts, int ranks_on_each) {
  std::vector<int> numbers(static_cast<size_t>(hosts) * ranks_on_each);
  for (int rank = 0; rank < std::ssize(numbers); ++rank) numbers[rank] = rank / ranks_on_each;
  return numbers;
}

// Its GPUs reach 500 TFLOP/s, and its links 200 GB/s within a host and 40 between hosts.
struct MadeUpCluster {
  MadeUpCluster(int hosts, int ranks_on_each) {
    const std::vector<int> numbers = even_hosts(hosts, ranks_on_each);
    for (const int host : numbers) {
      const std::string device = text("cuda:{}", speeds.ranks.size() % ranks_on_each);
      speeds.ranks.push_back({.host = text("n{}", host), .device = device, .tflops = 500});
    }
    for (const auto& [first, second] : pairs_to_measure(numbers)) {
      const double rate = numbers[first] == numbers[second] ? 200 : 40;
      speeds.pairs.push_back({.from = first, .to = second, .gb_per_s = rate});
      speeds.pairs.push_back({.from = second, .to = first, .gb_per_s = rate});
    }
    profile.name = "NVIDIA H100 80GB HBM3";
    profile.placement.device = DeviceKind::cuda;
    profile.placement.hosts = hosts;
    profile.ranks = hosts * ranks_on_each;
    profile.memory_bytes = 1 << 30;
    profile.memory_gb_per_s = 1;
    profile.forward_tflops = profile.training_tflops = {.value = 500, .seq_len = 16 << 10};
  }

  void scale_links(double factor, const std::function<bool(const PairSpeed&)>& chosen) {
    for (PairSpeed& pair : speeds.pairs) {
      if (chosen(pair)) pair.gb_per_s *= factor;
    }
  }
  void scale_links_of(int rank, double factor) {
    scale_links(factor,
                [&](const PairSpeed& pair) { return pair.from == rank || pair.to == rank; });
  }

  Sentences outliers() const {
    return describe_slow(speeds, peer_norms(speeds, profile.placement));
  }

  Report report() const {
    const Readiness readiness{.ready = true, .speeds = speeds, .outliers = outliers()};
    return {.command = "doctor", .doctor = readiness, .profile = profile};
  }

  ExpectedHardware saved() const { return parse_expected_hardware(result_json(report()), "it"); }

  ExpectVerdict held_to(const ExpectedHardware& expected, bool ranks_were_chosen = true) const {
    return compare_with_expected(expected, profile, speeds, ranks_were_chosen);
  }

  Speeds speeds;
  Profile profile;
};

void expect_one_sentence(const Sentences& sentences, std::string_view part) {
  ASSERT_EQ(sentences.size(), 1U) << join(sentences, "\n");
  EXPECT_NE(sentences.front().find(part), std::string::npos) << sentences.front();
}

TEST(DoctorPairs, AreAllOfThemUpTo64RanksInTheFewestRounds) {
  EXPECT_TRUE(pairs_to_measure({0}).empty());
  const std::vector<RankPair> pairs = pairs_to_measure(even_hosts(8, 8));
  EXPECT_EQ(std::set(pairs.begin(), pairs.end()).size(), 64U * 63 / 2);
  const auto rounds = rounds_of(pairs, pairs.size());
  EXPECT_EQ(rounds.size(), 63U);
  std::vector<RankPair> scheduled;
  for (const auto& round : rounds) {
    std::set<int> ranks;
    for (const auto& [first, second] : round) ranks.insert({first, second});
    EXPECT_EQ(ranks.size(), 2 * round.size());
    scheduled.insert(scheduled.end(), round.begin(), round.end());
  }
  std::ranges::sort(scheduled);
  EXPECT_EQ(scheduled, pairs);
  EXPECT_EQ(rounds_of({{0, 1}, {2, 3}, {4, 5}}, 2).size(), 2U);
}

TEST(DoctorPairs, ASampleGivesEachRankTwoPeersOfEachKindThatItHas) {
  std::vector<int> uneven = even_hosts(9, 8);
  uneven.push_back(9);
  for (const auto& hosts :
       {even_hosts(1, 65), even_hosts(65, 1), even_hosts(2, 40), even_hosts(128, 8), uneven}) {
    const std::vector<RankPair> pairs = pairs_to_measure(hosts);
    EXPECT_LE(pairs.size(), 5 * hosts.size());
    std::map<std::pair<int, bool>, int64_t> peers;
    for (const auto& [first, second] : pairs) {
      ASSERT_LT(first, second);
      for (const int rank : {first, second}) ++peers[{rank, hosts[first] == hosts[second]}];
    }
    for (int rank = 0; rank < std::ssize(hosts); ++rank) {
      const int64_t on_host = std::ranges::count(hosts, hosts[rank]);
      EXPECT_GE((peers[{rank, true}]), std::min<int64_t>(2, on_host - 1));
      EXPECT_GE((peers[{rank, false}]), std::min<int64_t>(2, std::ssize(hosts) - on_host));
    }
  }
}

TEST(DoctorOutliers, AHealthyClusterHasNoneThoughItsKindsOfLinkDiffer) {
  for (const int hosts : {1, 2, 3, 16}) {
    for (const int ranks : {1, 2, 8})
      EXPECT_EQ(MadeUpCluster(hosts, ranks).outliers(), Sentences{});
  }
  MadeUpCluster bridged(1, 4);
  bridged.scale_links(10, [](const PairSpeed& pair) { return pair.from / 2 == pair.to / 2; });
  EXPECT_EQ(bridged.outliers(), Sentences{});
}

TEST(DoctorOutliers, TwoRanksAreEnoughToNameEither) {
  for (const int slow : {0, 1}) {
    MadeUpCluster cluster(1, 2);
    cluster.speeds.ranks[slow].tflops = 405;
    EXPECT_EQ(cluster.outliers(), Sentences{});
    cluster.speeds.ranks[slow].tflops = 375;
    EXPECT_EQ(cluster.outliers(), Sentences{text("rank {0} (cuda:{0} on n0) computes at 375 "
                                                 "TFLOP/s, 75% of the 500 that is typical here.",
                                                 slow)});
    cluster.profile.placement.device = DeviceKind::cpu;
    EXPECT_EQ(cluster.outliers(), Sentences{});
  }
}

TEST(DoctorOutliers, ARankWithSlowLinksIsNamedOnce) {
  for (const auto& [hosts, ranks] : {RankPair{1, 3}, {1, 8}, {3, 1}, {2, 4}, {8, 8}, {16, 8}}) {
    MadeUpCluster cluster(hosts, ranks);
    cluster.scale_links_of(2, 0.3);
    expect_one_sentence(cluster.outliers(),
                        text("rank 2 (cuda:{} on n{}) is slow on", 2 % ranks, 2 / ranks));
    cluster.speeds.ranks[2].tflops = 100;
    expect_one_sentence(cluster.outliers(), "20% of the 500 that is typical here; it is slow on");
  }
  MadeUpCluster cluster(1, 8);
  cluster.scale_links(0.1, [](const PairSpeed& pair) { return pair.from == 5; });
  expect_one_sentence(cluster.outliers(), "rank 5 (cuda:5 on n0) is slow on 7 of its 14 links");
}

TEST(DoctorOutliers, AHostWithSlowLinksIsNamedOnce) {
  for (const int hosts : {3, 4, 16}) {
    for (const bool between_hosts : {false, true}) {
      MadeUpCluster cluster(hosts, 8);
      cluster.scale_links(0.25, [&](const PairSpeed& pair) {
        return cluster.speeds.crosses_hosts(pair) == between_hosts &&
               (pair.from / 8 == 1 || pair.to / 8 == 1);
      });
      expect_one_sentence(cluster.outliers(), "host n1 is slow on");
    }
  }
}

TEST(DoctorOutliers, ALinkIsHeldToItsOwnKindUnlessRanksShareDevices) {
  MadeUpCluster cluster(2, 4);
  cluster.scale_links(0.4, [](const PairSpeed& pair) { return pair.from == 1 && pair.to == 3; });
  expect_one_sentence(
      cluster.outliers(),
      "from rank 1 (cuda:1 on n0) to rank 3 (cuda:3 on n0) carries 80 GB/s, 40% of the 200");
  cluster.scale_links(0.4, [](const PairSpeed& pair) { return pair.from == 3 && pair.to == 1; });
  expect_one_sentence(cluster.outliers(), "the link between rank 1 ");
  cluster.profile.placement.oversubscribed = true;
  EXPECT_EQ(cluster.outliers(), Sentences{});
}

TEST(DoctorOutliers, ASuspectIsMeasuredAgainUntilItRecoversOrIsConfirmed) {
  MadeUpCluster cluster(1, 4);
  Speeds& speeds = cluster.speeds;
  speeds.ranks[1].tflops = speeds.ranks[2].tflops = speeds.pairs[0].gb_per_s = 1;
  std::map<size_t, int> times;
  confirm_suspects(
      [&] { return slow_parts(speeds, {peer_norms(speeds, cluster.profile.placement)}); },
      [&](const Parts& parts) {
        for (const size_t rank : parts.ranks) ++times[rank];
        if (times[1] == 2) speeds.ranks[1].tflops = 500;
        for (const size_t pair : parts.pairs) speeds.pairs[pair].gb_per_s = 200;
      });
  EXPECT_EQ(times, (std::map<size_t, int>{{1, 2}, {2, kConfirmations}}));
  expect_one_sentence(cluster.outliers(), "rank 2 ");
}

TEST(DoctorExpect, AnEarlierRunFindsWhatHasNoFasterPeer) {
  MadeUpCluster cluster(2, 2);
  const ExpectedHardware earlier = cluster.saved();
  EXPECT_TRUE(cluster.held_to(earlier).met());
  cluster.scale_links(0.25,
                      [&](const PairSpeed& pair) { return cluster.speeds.crosses_hosts(pair); });
  expect_one_sentence(cluster.held_to(earlier).shortfalls,
                      "the network is slow on 8 of its 8 links between hosts, down to 10 GB/s, 25% "
                      "of the 40 that is expected");
  for (RankSpeed& rank : cluster.speeds.ranks) rank.tflops = 300;
  EXPECT_EQ(cluster.outliers(), Sentences{});
  EXPECT_EQ(cluster.held_to(earlier).shortfalls.size(), 5U);
}

TEST(DoctorExpect, TheSameLayoutIsComparedLinkByLinkAndAnotherByKind) {
  MadeUpCluster cluster(1, 4);
  cluster.scale_links(10, [](const PairSpeed& pair) { return pair.from + pair.to == 1; });
  const ExpectedHardware bridged = cluster.saved();
  EXPECT_TRUE(cluster.held_to(bridged).met());
  expect_one_sentence(MadeUpCluster(1, 4).held_to(bridged).shortfalls, "10% of the 2000");
  MadeUpCluster larger(1, 8);
  EXPECT_TRUE(larger.held_to(bridged).met());
  larger.speeds.ranks[7].tflops = 250;
  expect_one_sentence(larger.held_to(bridged).shortfalls, "rank 7 ");
}

TEST(DoctorExpect, GpusAreHeldToTheirSustainedRateAndNotToTheProfilesBursts) {
  MadeUpCluster cluster(1, 2);
  cluster.profile.forward_tflops.value = 1000;
  EXPECT_TRUE(cluster.held_to(cluster.saved()).met());
  cluster.profile.placement.device = DeviceKind::cpu;
  expect_one_sentence(cluster.held_to(cluster.saved()).shortfalls, "rank 0 ");
}

TEST(DoctorExpect, ABuiltInProfileAllowsForAnotherKernelAndForSends) {
  const ExpectedHardware h100 = load_expected_hardware("h100-sxm");
  MadeUpCluster cluster(2, 8);
  cluster.speeds.ranks[3].tflops = 320;
  cluster.scale_links(0.4,
                      [&](const PairSpeed& pair) { return !cluster.speeds.crosses_hosts(pair); });
  EXPECT_TRUE(cluster.held_to(h100).met());
  EXPECT_EQ(cluster.held_to(h100).notes.size(), 2U);
  cluster.speeds.ranks[3].tflops = 300;
  expect_one_sentence(cluster.held_to(h100).shortfalls, "48.7% of the 616");
  cluster.scale_links_of(9, 0.3);
  EXPECT_EQ(cluster.held_to(h100).shortfalls.size(), 2U);
}

TEST(DoctorExpect, WhatCannotBeComparedIsNeverMet) {
  const auto expect_refusal = [](const ExpectVerdict& verdict, std::string_view part) {
    EXPECT_FALSE(verdict.met());
    expect_one_sentence(verdict.not_compared, part);
  };
  MadeUpCluster cluster(1, 4);
  const ExpectedHardware earlier = cluster.saved();
  expect_refusal(compare_with_expected(earlier, {}, {}, true), "nothing was measured");
  expect_refusal(MadeUpCluster(2, 4).held_to(earlier), "no rate for a link between hosts");
  expect_refusal(cluster.held_to(MadeUpCluster(1, 1).saved()), "no rate for a link within a host");
  expect_refusal(MadeUpCluster(1, 3).held_to(earlier, false), "had 4 ranks, and this one has 3");
  EXPECT_TRUE(MadeUpCluster(1, 3).held_to(earlier, true).met());
  cluster.profile.placement.oversubscribed = true;
  expect_refusal(cluster.held_to(earlier), "this run's ranks share");
  expect_refusal(MadeUpCluster(1, 4).held_to(cluster.saved()), "the profile's ranks shared");
  cluster.profile.placement = {.device = DeviceKind::cpu};
  expect_refusal(cluster.held_to(earlier), "device is cuda, and this run's is cpu");
  const ExpectedHardware one_thread = cluster.saved();
  cluster.profile.placement.threads = 2;
  expect_refusal(cluster.held_to(one_thread), "give --threads 1");
}

TEST(DoctorSummary, FitsATerminalAndIsNotPlainlyReadyBesideAnOutlier) {
  const auto printed = [](const Report& report) {
    return terminal_text_of(doctor_summary(report), Colour::off);
  };
  for (const auto& [hosts, ranks] : {RankPair{1, 2}, {1, 8}, {3, 4}, {8, 8}, {128, 8}}) {
    MadeUpCluster cluster(hosts, ranks);
    EXPECT_TRUE(printed(cluster.report()).ends_with("\nReady for ring attention on GPUs.\n"));
    cluster.speeds.ranks[1].tflops = 100;
    cluster.scale_links_of(1, 0.35);
    const std::string words = printed(cluster.report());
    EXPECT_TRUE(words.ends_with("on GPUs, but it has 1 outlier.\n")) << words;
    const std::vector<std::string> lines = split(words, '\n');
    EXPECT_LE(lines.size(), 120U);
    for (const std::string& line : lines) EXPECT_LE(line.size(), 100U) << line;
    if (hosts == 8) {
      EXPECT_NE(words.find("\n   1 3 333333 33333333 33333333 "), std::string::npos) << words;
      EXPECT_NE(words.find("\n   9 .3...... . ...... ........ "), std::string::npos) << words;
    }
  }
  Report report = MadeUpCluster(1, 2).report();
  report.doctor->expect = ExpectVerdict{.shortfalls = {"rank 0 is slow."}};
  EXPECT_TRUE(printed(report).ends_with("but it is slower than expected.\n"));
}

}  // namespace
}  // namespace ringbench
