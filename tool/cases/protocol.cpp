// Both ends are the same binary, so a message is just its fields' bytes, in order.
#include "tool/cases/protocol.hpp"

#include "tool/launch/cluster/control_messages.hpp"

namespace ringbench {
namespace {

// Naming the members in a structured binding makes a forgotten one a compile error.
#define RINGBENCH_MEMBERS(Type, ...)         \
  void members(auto& archive, Type& value) { \
    auto& [__VA_ARGS__] = value;             \
    archive(__VA_ARGS__);                    \
  }

RINGBENCH_MEMBERS(Case, algorithm, ranks, ring_seq_size, ulysses_size, seq_len, query_len, batch,
                  heads, kv_heads, head_dim, value_dim, dtype, mask, lengths, query_lengths,
                  documents, window, scale, softcap, alibi, sinks, dropout, backward, layout,
                  packing, page_size, layer, seed)
RINGBENCH_MEMBERS(Checking, patterns, input_std, inputs, atol, rtol, verdict, reference_seconds,
                  fault, only_checked_rows, keys_in_thirds)
RINGBENCH_MEMBERS(Job, c, checking)
RINGBENCH_MEMBERS(Placement, device, transport, kernel, backward_kernel, threads, oversubscribed,
                  hosts, rehearsed)
RINGBENCH_MEMBERS(Gpu, index, name, uuid, capability, multiprocessors, memory_bytes,
                  free_memory_bytes)
RINGBENCH_MEMBERS(GpuSurvey, usable, problem, unusable, versions)
RINGBENCH_MEMBERS(Survey, gpus, nccl_path, nccl_problem)
RINGBENCH_MEMBERS(Failure, code, message)
RINGBENCH_MEMBERS(Shortage, kind, message)
RINGBENCH_MEMBERS(Turn, step_ms, throttled_runs, bytes, bad_output)
RINGBENCH_MEMBERS(Observed, name, indices, values, rows, bad_rows, first_bad, whole)
RINGBENCH_MEMBERS(Observation, elapsed, outputs)
RINGBENCH_MEMBERS(request::Survey, nccl_path)
RINGBENCH_MEMBERS(request::Start, placement, gpus, nccl_path, timeout_seconds, wgmma, hosts)
RINGBENCH_MEMBERS(nccl::Ids, all_ranks, hosts, by_host)
RINGBENCH_MEMBERS(request::JoinNccl, ids)
RINGBENCH_MEMBERS(request::Load, job)
RINGBENCH_MEMBERS(request::Rehearse, job, runs, scan_outputs)
RINGBENCH_MEMBERS(Host, cpu, cpus, cores, free_memory_bytes)
RINGBENCH_MEMBERS(note::Form, group, members, cpus, timeout_seconds)
RINGBENCH_MEMBERS(note::Ask, request)
RINGBENCH_MEMBERS(note::Arrival, host_name, host)
RINGBENCH_MEMBERS(note::Answer, group, reply)

#undef RINGBENCH_MEMBERS

// Walks a value, and hands each run of plain bytes to `Bytes`, which writes or fills it.
template <class Bytes>
struct Archive {
  Bytes bytes;

  void operator()(auto&... values) { (visit(values), ...); }

  template <class T>
  void visit(T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      bytes(&value, sizeof value);
    } else if constexpr (requires { value.resize(0); }) {
      size_t size = value.size();
      visit(size);
      value.resize(size);
      if constexpr (std::is_trivially_copyable_v<typename T::value_type>) {
        if (size > 0) bytes(value.data(), size * sizeof(typename T::value_type));
      } else {
        for (auto& item : value) visit(item);
      }
    } else {
      members(*this, value);
    }
  }

  void visit(std::map<std::string, std::string>& map) {
    std::vector<std::string> flat;
    for (const auto& [key, value] : map) flat.insert(flat.end(), {key, value});
    visit(flat);
    for (size_t i = 0; i < flat.size(); i += 2) map.try_emplace(flat[i], flat[i + 1]);
  }

  template <class... Types>
  void visit(std::variant<Types...>& variant) {
    size_t index = variant.index();
    visit(index);
    size_t candidate = 0;
    if (index != variant.index()) ((candidate++ == index ? void(variant = Types{}) : void()), ...);
    std::visit([this](auto& value) { this->visit(value); }, variant);
  }
};

template <class Message>
std::string encoded(const Message& message) {
  std::string out;
  const auto append = [&](void* data, size_t size) { out.append(static_cast<char*>(data), size); };
  Archive<decltype(append)>{append}.visit(const_cast<Message&>(message));  // only read
  return out;
}

template <class Message>
Message decoded(std::string_view in) {
  const auto take = [&](void* data, size_t size) {
    if (size > in.size()) fail("a message between processes was cut short");
    in.remove_prefix(in.copy(static_cast<char*>(data), size));
  };
  Message message;
  Archive<decltype(take)>{take}.visit(message);
  return message;
}

}  // namespace

std::string encode(const Request& request) { return encoded(request); }
std::string encode(const Reply& reply) { return encoded(reply); }
std::string encode(const Note& note) { return encoded(note); }
Request decode_request(std::string_view bytes) { return decoded<Request>(bytes); }
Reply decode_reply(std::string_view bytes) { return decoded<Reply>(bytes); }
Note decode_note(std::string_view bytes) { return decoded<Note>(bytes); }

}  // namespace ringbench
