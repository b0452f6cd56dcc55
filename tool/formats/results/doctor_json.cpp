#include "tool/formats/results/doctor_json.hpp"

#include "tool/formats/json_builder.hpp"

namespace ringbench {
namespace {

Json finding_json(const Finding& f) {
  return object({{"name", f.name}, {"ok", f.ok}, {"detail", f.detail}});
}

Finding finding_from(const Cursor& json) {
  return {.name = json["name"].word(), .ok = json["ok"].flag(), .detail = json["detail"].word()};
}

Json rank_speeds_json(const std::vector<RankSpeed>& ranks) {
  Json json = Json::array();
  for (const RankSpeed& rank : ranks) {
    json.push_back(object({{"rank", json.size()},
                           {"host", rank.host},
                           {"device", rank.device},
                           {"uuid", unless_off(rank.uuid)},
                           {"cpus", rank.cpus},
                           {"tflops", rank.tflops},
                           {"throttled", rank.throttled}}));
  }
  return json;
}

RankSpeed rank_speed_from(const Cursor& json, int place) {
  if (json["rank"].small_count({.otherwise = place}) != place)
    json["rank"].expected(text("{}, because the ranks are listed in order", place));
  return {.host = json["host"].word(),
          .device = json["device"].word(),
          .uuid = json["uuid"].word(),
          .cpus = json["cpus"].each([](const Cursor& cpu) { return cpu.small_count(); }),
          .tflops = json["tflops"].non_negative().value_or(0),
          .throttled = json["throttled"].flag()};
}

Json pair_speed_json(const PairSpeed& pair) {
  return object({{"from", pair.from},
                 {"to", pair.to},
                 {"gb_per_s", pair.gb_per_s},
                 {"latency_us", pair.latency_us},
                 {"message_bytes", pair.message_bytes}});
}

PairSpeed pair_speed_from(const Cursor& json, int64_t ranks) {
  const auto rank_from = [&](const Cursor& end) {
    const int rank = end.required().small_count();
    if (rank >= ranks) end.expected(text("one of the {} in doctor.ranks", counted(ranks, "rank")));
    return rank;
  };
  const PairSpeed pair{.from = rank_from(json["from"]),
                       .to = rank_from(json["to"]),
                       .gb_per_s = json["gb_per_s"].non_negative().value_or(0),
                       .latency_us = json["latency_us"].non_negative().value_or(0),
                       .message_bytes = json["message_bytes"].count()};
  if (pair.from == pair.to) json["to"].expected("another rank than the sender");
  return pair;
}

Json expect_json(const ExpectVerdict& verdict) {
  return object({{"profile", verdict.profile},
                 {"met", verdict.met()},
                 {"shortfalls", verdict.shortfalls},
                 {"not_compared", verdict.not_compared},
                 {"notes", verdict.notes}});
}

ExpectVerdict expect_from(const Cursor& json) {
  return {.profile = json["profile"].word(),
          .shortfalls = json["shortfalls"].words(),
          .not_compared = json["not_compared"].words(),
          .notes = json["notes"].words()};
}

}  // namespace

Json readiness_json(const Readiness& readiness) {
  return object({{"ready", readiness.ready},
                 {"conditions", list(readiness.conditions, finding_json)},
                 {"trials", list(readiness.trials, finding_json)},
                 {"outliers", readiness.outliers},
                 {"expect", if_set(readiness.expect, expect_json)},
                 {"ranks", rank_speeds_json(readiness.speeds.ranks)},
                 {"pairs", list(readiness.speeds.pairs, pair_speed_json)}});
}

Speeds speeds_from(const Cursor& json) {
  Speeds speeds;
  for (const Cursor& rank : json["ranks"].items())
    speeds.ranks.push_back(rank_speed_from(rank.required(), static_cast<int>(speeds.ranks.size())));
  speeds.pairs = json["pairs"].each(
      [&](const Cursor& pair) { return pair_speed_from(pair, std::ssize(speeds.ranks)); });
  return speeds;
}

Readiness readiness_from(const Cursor& json) {
  Readiness readiness{.ready = json["ready"].flag(),
                      .conditions = json["conditions"].each(finding_from),
                      .trials = json["trials"].each(finding_from),
                      .speeds = speeds_from(json),
                      .outliers = json["outliers"].words()};
  if (json["expect"]) readiness.expect = expect_from(json["expect"]);
  return readiness;
}

}  // namespace ringbench
