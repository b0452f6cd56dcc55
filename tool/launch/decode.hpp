// Decodes a message from another process, which breaks the run if it is not whole.
#pragma once

#include "tool/base/wire.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {

template <class Message>
Message decode_message(std::string_view bytes) {
  std::optional<Message> message = Wire::decode<Message>(bytes);
  if (!message) fail("a message between processes was cut short");
  return std::move(*message);
}

}  // namespace ringbench
