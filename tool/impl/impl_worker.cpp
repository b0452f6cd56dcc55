#include "tool/impl/impl_worker.hpp"

#include "tool/base/clock.hpp"
#include "tool/formats/json_builder.hpp"
#include "tool/formats/results/case_json.hpp"
#include "tool/impl/problems.hpp"
#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

// tensors.py views each tensor in place, which needs it aligned.
constexpr int64_t kInputAlignment = 64;

ImplReply::State state_named(const std::string& name) {
  using enum ImplReply::State;
  static const std::map<std::string, ImplReply::State> states = {
      {"running", running},    {"done", done},       {"raised", raised},
      {"died", died},          {"refused", refused}, {"out_of_memory", out_of_memory},
      {"malformed", malformed}};
  return states.at(name);
}

template <class T>
void read_member(const Json& json, const char* key, T& value) {
  if (json.contains(key)) json[key].get_to(value);
}

// A number that 32 bits cannot hold stays out of range, for the coordinator to refuse.
std::vector<int32_t> tokens_from(const Json& list) {
  std::vector<int32_t> tokens;
  for (const int64_t token : list)
    tokens.push_back(std::clamp<int64_t>(token, INT32_MIN, INT32_MAX));
  return tokens;
}

}  // namespace

// The coordinator names an interpreter that is refused, once for all the ranks.
ImplReply ImplWorker::answer(const ImplRequest& request) {
  try {
    return pass_to_python(request);
  } catch (const Error& error) {
    if (has_answered_ || error.code() != ExitCode::bad_input) throw;
    is_running_ = false;
    return {.state = ImplReply::State::refused, .reason = error.what()};
  }
}

ImplReply ImplWorker::pass_to_python(const ImplRequest& request) {
  Json message =
      std::visit([this](const auto& step) { return this->message_for(step); }, request.step);
  if (message.is_null()) return {};
  // A server that is busy with an import has not yet answered, and needs no reminder.
  const bool is_wait = std::holds_alternative<impl_request::Wait>(request.step);
  if (!is_wait || replies_due_ == 0) {
    message["seconds"] = request.seconds;
    server_->send(dump_json(message));
    ++replies_due_;
  }
  constexpr double kSecondsToRelay = 0.1;
  ImplReply reply{.state = ImplReply::State::running};
  if (const auto answer = await_python(request.seconds + kSecondsToRelay))
    reply = reply_from(Json::parse(*answer));
  is_running_ = reply.state == ImplReply::State::running;
  return reply;
}

// The worker shows progress meanwhile, since it is the function that would be at fault.
std::optional<std::string> ImplWorker::await_python(double seconds) {
  constexpr double kSecondsBetweenProgress = 0.05;  // --timeout is at least twice this.
  for (const Stopwatch clock; clock.seconds() < seconds;) {
    watch_.own().advance();
    if (auto message = server_->receive(kSecondsBetweenProgress)) {
      has_answered_ = true;
      if (--replies_due_ == 0) return message;
    } else if (server_->has_gone()) {
      std::string words = server_->last_words();
      if (!words.empty()) words = text(" ({})", words);
      if (has_answered_) fail("the Python process that starts its ranks has ended{}", words);
      refuse("ended without an answer{}; --python must name Python 3.9 or later, with PyTorch",
             words);
    }
  }
  return {};
}

Json ImplWorker::message_for(const impl_request::Start& start) {
  server_.emplace(start.python);
  return object({{"command", "start"}, {"device", name_of(start.device)}});
}

Json ImplWorker::message_for(const impl_request::Listen& listen) const {
  if (watch_.rank > 0) return {};
  return object({{"command", "listen"}, {"local", listen.is_local}});
}

Json ImplWorker::message_for(const impl_request::Load& load) {
  has_rank_ = watch_.rank < std::ssize(load.places);
  if (!has_rank_) return {};
  const RankPlace& own = load.places[watch_.rank];
  const Json place = object({{"variables", own.variables},
                             {"gpu", own.gpu < 0 ? Json() : Json(own.gpu)},
                             {"cpus", own.cpus},
                             {"threads", load.threads}});
  // A path is sent as its bytes, which need not be UTF-8.
  const std::vector<uint8_t> source(load.name.source.begin(), load.name.source.end());
  return object({{"command", "load"},
                 {"place", place},
                 {"groups", load.groups},
                 {"source", source},
                 {"is_built_in", load.name.is_built_in},
                 {"function", load.name.function}});
}

Json ImplWorker::message_for(const impl_request::Prepare& prepare) {
  if (!has_rank_) return {};
  job_ = prepare.job;
  return object({{"command", "prepare"}, {"case", case_json(job_.c)}});
}

Json ImplWorker::message_for(const impl_request::Fill& fill) {
  if (!has_rank_) return {};
  const auto advance = [this] { watch_.own().advance(); };
  const auto problem = [this](int micro_batch) {
    return problem_of(job_, group_of(job_.c, watch_.rank), micro_batch);
  };
  std::vector<Inputs> by_call;
  Json calls = Json::array();
  std::vector<int64_t> offsets = {0};
  for (int call = 0; call < job_.c.micro_batches; ++call) {
    advance();
    calls.push_back(Json::array());
    for (const auto& [tensor, input] :
         by_call.emplace_back(problem_inputs(problem(call), fill.pattern))) {
      const Shape shape = shape_on_rank(job_.c, tensor, tokens_);
      calls.back().push_back(
          object({{"name", name_of(tensor)},
                  {"dtype", name_of(input.dtype)},
                  {"shape", std::array{shape.batch, shape.rows, shape.heads, shape.dim}},
                  {"offset", offsets.back()}}));
      offsets.push_back(
          round_up(offsets.back() + shape.elements() * size_of(input.dtype) + 1, kInputAlignment));
    }
  }
  const std::shared_ptr<std::byte> memory = server_->map_inputs(offsets.back());
  auto offset = offsets.begin();
  for (const Inputs& inputs : by_call) {
    for (const auto& [tensor, input] : inputs)
      write_shard(memory.get() + *offset++, job_.c, tensor, input, tokens_, advance);
  }
  return object({{"command", "fill"},
                 {"calls", calls},
                 {"timed", !fill.pattern},
                 {"queries", tokens_.queries},
                 {"keys", tokens_.keys}});
}

Json ImplWorker::message_for(const impl_request::Run& /*run*/) const {
  if (!has_rank_) return {};
  return object({{"command", "run"}});
}

Json ImplWorker::message_for(const impl_request::Time& time) const {
  if (!has_rank_) return {};
  return object({{"command", "time"}, {"samples", time.samples}, {"evicts", decodes(job_.c)}});
}

Json ImplWorker::message_for(const impl_request::Wait& /*wait*/) const {
  if (!is_running_) return {};
  return object({{"command", "wait"}});
}

Json ImplWorker::message_for(const impl_request::Locate& /*locate*/) const {
  if (!is_running_ || !has_rank_) return {};
  return object({{"command", "locate"}});
}

Json ImplWorker::message_for(const impl_request::Stop& /*stop*/) {
  if (!std::exchange(has_rank_, false)) return {};
  return object({{"command", "stop"}});
}

ImplReply ImplWorker::reply_from(const Json& json) {
  ImplReply reply{.state = state_named(json.at("state"))};
  read_member(json, "asleep", reply.is_asleep);
  read_member(json, "reason", reply.reason);
  read_member(json, "symptom", reply.symptom);
  read_member(json, "traceback", reply.traceback);
  read_member(json, "output", reply.printed);
  read_member(json, "warnings", reply.warnings);
  read_member(json, "versions", reply.versions);
  read_member(json, "port", reply.port);
  read_member(json, "changed", reply.changed_inputs);
  read_member(json, "without_gradient", reply.without_gradient);
  read_member(json, "samples", reply.samples_ms);
  if (json.contains("keywords")) {
    description_ = {
        .layout = json["layout"], .shards = json["shards"], .keywords = json["keywords"]};
    reply.description = description_;
  }
  if (json.contains("notes")) {
    json["notes"].get_to(reply.notes);
    reply.tokens = tokens_ = tokens_in(json);
  }
  if (json.contains("calls")) reply.outputs = outputs_in(json["calls"]);
  return reply;
}

RankTokens ImplWorker::tokens_in(const Json& json) const {
  if (description_.shards == kOwnSharding)
    return {.queries = tokens_from(json["queries"]), .keys = tokens_from(json["keys"])};
  RankTokens tokens =
      tokens_under(description_.shards, problem_of(job_).c, rank_in_group(job_.c, watch_.rank));
  // Under dcp, token_index() places only the keys.
  if (json.contains("keys")) tokens.keys = tokens_from(json["keys"]);
  return tokens;
}

std::vector<RankOutput> ImplWorker::outputs_in(const Json& calls) const {
  std::vector<RankOutput> outputs;
  for (int call = 0; call < std::ssize(calls); ++call) {
    for (const Json& entry : calls[call]) {
      watch_.own().advance();
      const TensorId tensor = tensor_named(entry["name"].get<std::string>());
      const DType dtype = value_named<DType>(entry["dtype"].get<std::string>()).value();
      const int64_t bytes = shape_on_rank(job_.c, tensor, tokens_).elements() * size_of(dtype);
      outputs.push_back({.micro_batch = call,
                         .tensor = tensor,
                         .reading = entry["reading"],
                         .dtype = dtype,
                         .bytes = server_->read_outputs(entry["offset"], bytes)});
    }
  }
  return outputs;
}

}  // namespace ringbench
