#include "tool/cases/protocol.hpp"

#include "tool/base/wire.hpp"
#include "tool/launch/decode.hpp"
#include "tool/problem/case_fields.hpp"

namespace ringbench {

RINGBENCH_WIRE_MEMBERS(Checking, patterns, input_std, inputs, ignore, atol, rtol, verdict, allowed,
                       reference_seconds, all_rows, fault, only_checked_rows, keys_in_thirds)
RINGBENCH_WIRE_MEMBERS(Job, c, checking, added)
RINGBENCH_WIRE_MEMBERS(Placement, device, transport, kernel, backward_kernel, threads,
                       oversubscribed, hosts, rehearsed)
RINGBENCH_WIRE_MEMBERS(Gpu, index, name, uuid, capability, multiprocessors, memory_bytes,
                       free_memory_bytes)
RINGBENCH_WIRE_MEMBERS(GpuInventory, usable, problem, unusable, versions, nccl_path, nccl_problem)
RINGBENCH_WIRE_MEMBERS(Failure, code, message)
RINGBENCH_WIRE_MEMBERS(MemoryShortage, kind, message)
RINGBENCH_WIRE_MEMBERS(Turn, step_ms, throttled_runs, bytes, bad_output)
RINGBENCH_WIRE_MEMBERS(HeadTotals, batch, head, lowest, highest, largest, sum, squares, product,
                       product_squares)
RINGBENCH_WIRE_MEMBERS(Observed, tensor, indices, values, rows, bad_rows, first_bad, totals, whole)
RINGBENCH_WIRE_MEMBERS(Observation, elapsed, outputs)
RINGBENCH_WIRE_MEMBERS(request::ListGpus, nccl_path)
RINGBENCH_WIRE_MEMBERS(request::Start, placement, gpus, nccl_path, timeout_seconds, gpu_kernel,
                       hosts)
RINGBENCH_WIRE_MEMBERS(nccl::Ids, all_ranks, hosts, by_host)
RINGBENCH_WIRE_MEMBERS(request::JoinNccl, ids)
RINGBENCH_WIRE_MEMBERS(InputsRecord, file_identity, tensors)
RINGBENCH_WIRE_MEMBERS(request::ConfirmInputs, job, record)
RINGBENCH_WIRE_MEMBERS(request::Load, job)
RINGBENCH_WIRE_MEMBERS(request::Rehearse, job, runs, scan_outputs)
RINGBENCH_WIRE_MEMBERS(RankProbe, job, runs, ranks)
RINGBENCH_WIRE_MEMBERS(PairProbe, pairs)
RINGBENCH_WIRE_MEMBERS(ImplName, source, is_built_in, function)
RINGBENCH_WIRE_MEMBERS(RankPlace, gpu, cpus, variables)
RINGBENCH_WIRE_MEMBERS(Heads, first, last)
RINGBENCH_WIRE_MEMBERS(RankTokens, queries, keys, heads)
RINGBENCH_WIRE_MEMBERS(impl_request::Start, python, device)
RINGBENCH_WIRE_MEMBERS(impl_request::Load, name, places, groups, threads)
RINGBENCH_WIRE_MEMBERS(impl_request::Prepare, job)
RINGBENCH_WIRE_MEMBERS(ImplRequest, step, seconds)
RINGBENCH_WIRE_MEMBERS(ImplDescription, layout, shards, keywords)
RINGBENCH_WIRE_MEMBERS(RankOutput, micro_batch, tensor, reading, dtype, bytes)
RINGBENCH_WIRE_MEMBERS(ImplReply, state, is_asleep, reason, symptom, traceback, printed, warnings,
                       versions, port, description, tokens, notes, outputs, changed_inputs,
                       without_gradient, samples_ms)

std::string encode(const Request& request) { return Wire::encode(request); }
std::string encode(const Reply& reply) { return Wire::encode(reply); }
Request decode_request(std::string_view bytes) { return decode_message<Request>(bytes); }
Reply decode_reply(std::string_view bytes) { return decode_message<Reply>(bytes); }

}  // namespace ringbench
