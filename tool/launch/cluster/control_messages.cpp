#include "tool/launch/cluster/control_messages.hpp"

#include "tool/base/wire.hpp"
#include "tool/launch/decode.hpp"

namespace ringbench {

RINGBENCH_WIRE_MEMBERS(Host, cpu, cpus, cores, free_memory_bytes)
RINGBENCH_WIRE_MEMBERS(control::StartWorker, group, members, cpus, timeout_seconds)
RINGBENCH_WIRE_MEMBERS(control::Request, bytes)
RINGBENCH_WIRE_MEMBERS(control::Arrival, host_name, host)
RINGBENCH_WIRE_MEMBERS(control::Reply, group, bytes)
RINGBENCH_WIRE_MEMBERS(control::Interrupted, host_name)

std::string encode(const ControlMessage& message) { return Wire::encode(message); }

ControlMessage decode_control_message(std::string_view bytes) {
  return decode_message<ControlMessage>(bytes);
}

}  // namespace ringbench
