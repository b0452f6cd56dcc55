// A worker's side of a user's function. It passes the coordinator's requests on to Python, and
// makes the rank's inputs.
#pragma once

#include "tool/device/progress.hpp"
#include "tool/formats/json.hpp"
#include "tool/impl/messages.hpp"
#include "tool/impl/python_server.hpp"

namespace ringbench {

class ImplWorker {
 public:
  explicit ImplWorker(const Watch& watch) : watch_(watch) {}

  ImplReply answer(const ImplRequest& request);

 private:
  // Each gives the message for Python, which is null if the request does not concern this worker.
  Json message_for(const impl_request::Start& start);
  Json message_for(const impl_request::Listen& listen) const;
  Json message_for(const impl_request::Load& load);
  Json message_for(const impl_request::Prepare& prepare);
  Json message_for(const impl_request::Fill& fill);
  Json message_for(const impl_request::Run& run) const;
  Json message_for(const impl_request::Time& time) const;
  Json message_for(const impl_request::Wait& wait) const;
  Json message_for(const impl_request::Locate& locate) const;
  Json message_for(const impl_request::Stop& stop);

  ImplReply pass_to_python(const ImplRequest& request);
  std::optional<std::string> await_python(double seconds);
  ImplReply reply_from(const Json& json);
  std::vector<RankOutput> outputs_in(const Json& calls) const;
  RankTokens tokens_in(const Json& json) const;

  Watch watch_;
  std::optional<PythonServer> server_;
  bool has_answered_ = false;  // The interpreter has proved that it can run the server.
  int replies_due_ = 0;        // Python has yet to answer this many messages. Only the last counts.
  bool has_rank_ = false;
  bool is_running_ = false;  // The last request is not done.
  ImplDescription description_;
  Job job_;
  RankTokens tokens_;
};

}  // namespace ringbench
