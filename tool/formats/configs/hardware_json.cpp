#include "tool/formats/configs/hardware_json.hpp"

#include <map>

#include "tool/formats/configs/named_file.hpp"
#include "tool/formats/json_cursor.hpp"
#include "tool/formats/results/result_json.hpp"

namespace ringbench {
namespace {

constexpr BuiltinFolder kProfiles{"hardware", "hardware", "profile", kMaxProfileBytes};

// Bounds that no machine comes near. They keep every time finite.
constexpr double kLeastRate = 1e-9;
constexpr double kMostFigure = 1e9;

// The keys of the object that is found under `key`. Empty if none is read.
std::vector<std::string> keys_under(std::string_view key) {
  constexpr std::string_view kPass = "tflops,seq_len,overhead_keys";
  constexpr std::string_view kLink = "latency_us,gb_per_s,message_bytes";
  static const std::map<std::string_view, std::string_view> known = {
      {"",
       "name,description,base,source,sources,assumed,stack,device,device_names,transport,ranks,"
       "hosts,threads,oversubscribed,memory_bytes,memory_gib,memory_gb_per_s,shared_gb_per_s,"
       "attention,links,link_ranks,network"},
      {"attention", "kernel,launch_us,forward,forward_backward,decode"},
      {"forward", kPass},
      {"forward_backward", kPass},
      {"decode", "gb_per_s,seq_len,tflops"},
      {"links", "ring,all_gather,all_to_all,all_reduce"},
      {"ring", "latency_us,gb_per_s,message_bytes,assumed"},
      {"all_gather", kLink},
      {"all_to_all", kLink},
      {"all_reduce", kLink},
      {"network", "hop_us,gb_per_s"}};
  const auto found = known.find(key);
  return found == known.end() ? std::vector<std::string>() : split(found->second, ',');
}

// Gives keys their own spelling. A misspelt one is refused, or its figure would silently be lost.
Json respelt(const Json& json, std::string_view parent, std::string_view what) {
  const std::vector<std::string> known = keys_under(parent);
  if (!json.is_object()) return json;
  Json result = Json::object();
  if (known.empty()) return result;  // such as "sources", which is for people
  for (const auto& [key, value] : json.items()) {
    const auto name = std::ranges::find(known, canonical(key), canonical);
    if (name == known.end()) {
      const std::string nearest = suggestion(key, known);
      refuse("unknown key in {}: {}{}", what, quote(key),
             nearest.empty() ? "; a profile has " + join(known) + " there" : nearest);
    }
    if (result.contains(*name)) refuse("{} gives {} twice; keep one", what, quote(*name));
    result[*name] = respelt(value, *name, what);
  }
  return result;
}

// The profile's own object, laid over its base.
Json profile_in(const Json& json, std::string_view what) {
  if (!json.is_object()) refuse("{} must be an object, as doctor --json writes it", what);
  if (json.contains("schema") || json.contains("profile")) {
    const Cursor report(json, what);
    if (const int64_t schema = report["schema"].count(); schema > kResultSchema)
      refuse("{} has schema {}, and this ringbench reads {}; use a newer one", what, schema,
             kResultSchema);
    if (!report["profile"]) refuse("{} holds no profile; make one with doctor --json FILE", what);
    return json.at("profile");
  }
  Json own = respelt(json, "", what);
  const std::string base = Cursor(own, what)["base"].word();
  if (base.empty()) return own;
  const std::vector<std::string> known = built_in_names(kProfiles.folder);
  if (std::ranges::count(known, canonical(base)) == 0)
    Cursor(own, what)["base"].expected(join(known, ", ", " or "));
  const NamedFile file = load_named(kProfiles, base, "");
  Json merged = profile_in(parse_json(file.content, file.what), file.what);
  // A ring's rate that replaces the base's is not assumed, unless it says so itself.
  if (Cursor(own, what)["links"]["ring"]["gb_per_s"]) merged["links"]["ring"].erase("assumed");
  merged.merge_patch(own);
  return merged;
}

double figure(const Cursor& json, double least = 0) {
  const auto value = json.real();
  if (json && (!value || *value < least || *value > kMostFigure))
    json.expected(text("from {:g} to {:g}", least, kMostFigure));
  return value.value_or(0);
}

double rate(const Cursor& json) { return figure(json.required(), kLeastRate); }

Profile::Rate pass_from(const Cursor& json) {
  return {rate(json["tflops"]), json["seq_len"].count(16 << 10, 1), figure(json["overhead_keys"])};
}

std::vector<Profile::Link> links_from(const Cursor& json) {
  std::vector<Profile::Link> links;
  if (json.words_by_key().empty()) return links;
  for (const auto& [exchange, name] : spellings<Exchange>()) {
    const Cursor link = json[std::string(name).c_str()];
    links.push_back({exchange, figure(link.required()["latency_us"]), rate(link["gb_per_s"])});
  }
  return links;
}

Profile profile_from(const Cursor& json) {
  const Cursor attention = json["attention"].required();
  const Cursor memory = json["memory_gb_per_s"];
  const Cursor decode = attention["decode"];
  // Not nested below: GCC 12 frees a nested aggregate twice if a later member throws.
  const Placement placement{.device = json["device"].name(DeviceKind::cuda),
                            .kernel = attention["kernel"].word(),
                            .oversubscribed = json["oversubscribed"].flag()};
  Profile profile{.name = json["name"].word(),
                  .placement = placement,
                  .ranks = static_cast<int>(json["ranks"].count(8, 1, kMaxRanks)),
                  .memory_bytes = json["memory_bytes"].count(),
                  .forward_tflops = pass_from(attention["forward"]),
                  .training_tflops = pass_from(attention["forward_backward"]),
                  .links = links_from(json["links"]),
                  .launch_us = figure(attention["launch_us"]),
                  .decode_tflops = figure(decode["tflops"], kLeastRate),
                  .memory_gb_per_s = rate(memory || !decode ? memory : decode["gb_per_s"]),
                  .shared_gb_per_s = figure(json["shared_gb_per_s"], kLeastRate)};
  if (profile.memory_bytes == 0)
    profile.memory_bytes = static_cast<int64_t>(rate(json["memory_gib"]) * (1 << 30));
  if (profile.decode_tflops == 0) profile.decode_tflops = profile.forward_tflops.value;
  return profile;
}

// A profile's `ranks` are those of all its `hosts`, and the advisor wants one node's.
void reduce_to_one_node(const Cursor& json, Hardware& hardware) {
  Profile& profile = hardware.profile;
  const int ranks = profile.ranks;
  const int64_t hosts = json["hosts"].count(1, 1, ranks);
  if (hosts == 1) return;
  profile.ranks = static_cast<int>(ceil_div(ranks, hosts));
  if (hardware.network) {
    profile.ranks = static_cast<int>(json["link_ranks"].count(profile.ranks, 1, ranks));
    return;
  }
  if (profile.links.empty()) return;

  // Only links across the nodes were measured. They give the network's rate, and the links within a
  // node are taken to be no better. Their latency counts once: as the hop if a node has no links.
  const auto link = [&](Exchange exchange) {
    return *std::ranges::find(profile.links, exchange, &Profile::Link::exchange);
  };
  hardware.node_links_assumed = true;
  hardware.network = {.gb_per_s = card_gb_per_s(link(Exchange::all_to_all), ranks, profile.ranks)};
  if (profile.ranks > 1) return;
  hardware.network->hop_us = link(Exchange::ring).latency_us;
  for (Profile::Link& within : profile.links) within.latency_us = 0;
}

}  // namespace

Hardware parse_hardware(std::string_view content, std::string_view what) {
  const Json whole = parse_json(content, what);
  const Json document = profile_in(whole, what);
  if (!document.is_object()) refuse("in {}, profile must be an object", what);
  const Cursor json(document, what);
  const std::string stack = canonical(json["stack"].word());
  if (json["stack"] && stack != "framework" && stack != "ringbench")
    json["stack"].expected("framework or ringbench");
  Hardware hardware{.profile = profile_from(json),
                    .framework_stack = stack == "framework",
                    .device_names = json["device_names"].each(&Cursor::word),
                    .assumed = json["assumed"].word(),
                    .ring_rate_assumed = json["links"]["ring"]["assumed"].flag()};
  hardware.warnings = Cursor(whole, what)["context"]["warnings"].each(&Cursor::word);
  if (json["source"].word() == "measured") hardware.device_names.push_back(hardware.profile.name);
  if (const Cursor network = json["network"])
    hardware.network = {figure(network["hop_us"]), rate(network["gb_per_s"])};
  reduce_to_one_node(json, hardware);
  return hardware;
}

Hardware load_hardware(const std::string& name_or_path) {
  const NamedFile file = load_named(kProfiles, name_or_path, name_or_path);
  Hardware hardware = parse_hardware(file.content, file.what);
  if (hardware.profile.name.empty()) hardware.profile.name = file.name;
  return hardware;
}

bool describes(const Hardware& hardware, std::string_view device) {
  return std::ranges::any_of(hardware.device_names, [&](const std::string& name) {
    return device.find(name) != std::string_view::npos;
  });
}

// A variant's name extends that of the profile which it varies.
std::optional<Hardware> built_in_hardware_for(std::string_view device) {
  std::vector<std::string> names = built_in_names(kProfiles.folder);
  std::ranges::sort(names);
  for (const std::string& name : names) {
    if (Hardware hardware = load_hardware(name); describes(hardware, device)) return hardware;
  }
  return {};
}

}  // namespace ringbench
