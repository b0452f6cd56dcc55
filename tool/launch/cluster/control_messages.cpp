#include "tool/launch/cluster/control_messages.hpp"

#include "tool/base/wire.hpp"

namespace ringbench {

RINGBENCH_WIRE_MEMBERS(Host, cpu, cpus, cores, free_memory_bytes)
RINGBENCH_WIRE_MEMBERS(note::Form, group, members, cpus, timeout_seconds)
RINGBENCH_WIRE_MEMBERS(note::Ask, request)
RINGBENCH_WIRE_MEMBERS(note::Arrival, host_name, host)
RINGBENCH_WIRE_MEMBERS(note::Answer, group, reply)

std::string encode(const Note& note) { return Wire::encode(note); }

Note decode_note(std::string_view bytes) { return Wire::decode<Note>(bytes); }

}  // namespace ringbench
