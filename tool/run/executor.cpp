#include "tool/run/executor.hpp"

#include "tool/plan/cost.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {

Executor::Executor(Case c, Plan plan, const Rank& rank, const Arena::Borrowed& borrowed)
    : c_(std::move(c)),
      plan_(std::move(plan)),
      rank_(rank),
      ports_(plan_.ports(rank.index)),
      arena_(rank.device, buffers_of(plan_, rank.index), borrowed),
      binder_(c_, plan_.visibility, arena_) {
  int64_t scratch_bytes = 0;
  for (int64_t index = 0; index < plan_.steps; ++index) {
    const Step step = plan_.step(rank.index, index);
    BoundStep& bound = steps_.emplace_back();
    for (const Transfer& t : step.transfers) {
      bound.messages.push_back({.kind = t.kind,
                                .peer = t.peer,
                                .data = arena_.address(t.span),
                                .bytes = t.span.bytes()});
    }
    rank.transport.prepare(bound.messages);
    for (const Operation& operation : step.operations) {
      const auto* launch = std::get_if<Launch>(&bound.work.emplace_back(binder_.bind(operation)));
      if (launch != nullptr) scratch_bytes = std::max(scratch_bytes, rank.device.prepare(*launch));
    }
  }
  scratch_ = {static_cast<std::byte*>(arena_.allocate(scratch_bytes)),
              static_cast<size_t>(scratch_bytes)};
  if (rank.count > 1) {
    barrier_.messages = {{.kind = TransferKind::all_max,
                          .data = arena_.allocate(sizeof(float)),
                          .bytes = sizeof(float)}};
    rank.transport.prepare(barrier_.messages);
  }
}

Tensor Executor::tensor(TensorId input_or_output) const {
  for (const std::vector<Port>* ports : {&ports_.inputs, &ports_.outputs}) {
    const auto port = std::ranges::find(*ports, input_or_output, &Port::tensor);
    if (port != ports->end()) return arena_.tensor(port->view);
  }
  fail("the plan has no tensor named {}", name_of(input_or_output));
}

void Executor::poison() {
  constexpr int kNanInEveryDtype = 0xff;
  auto regions = arena_.regions();
  regions.push_back(scratch_);
  for (const auto region : regions)
    rank_.device.fill(region.data(), std::ssize(region), kNanInEveryDtype);
}

std::vector<Activity> Executor::trace(Part part) {
  std::vector<Activity> activities;
  barrier();
  rank_.device.start_clock();
  for (auto index = static_cast<int32_t>(plan_.setup_steps); index < plan_.steps; ++index) {
    BoundStep step = steps_[index];
    if (part == Part::compute) step.messages.clear();
    if (part == Part::transfers) step.work.clear();
    if (!step.messages.empty()) activities.push_back({.step = index, .transfer = true});
    if (!step.work.empty()) activities.push_back({.step = index, .transfer = false});
    enqueue(step, index, /*stamped=*/true);
  }
  rank_.device.mark(Progress::kNoStep, /*waiting=*/false);
  rank_.device.stop_clock();
  const std::vector<double> stamps = rank_.device.stamps();
  for (size_t i = 0; i < activities.size(); ++i) {
    activities[i].begin_ms = stamps[2 * i];
    activities[i].end_ms = stamps[2 * i + 1];
  }
  return activities;
}

void Executor::barrier() {
  rank_.device.give_host_a_head_start();
  enqueue(barrier_, Progress::kNoStep);
  rank_.device.mark(Progress::kNoStep, /*waiting=*/false);
}

void Executor::enqueue(int64_t first, int64_t last) {
  for (int64_t index = first; index < last; ++index)
    enqueue(steps_[index], static_cast<int32_t>(index));
  rank_.device.mark(Progress::kNoStep, /*waiting=*/false);
}

// Transfers go first: on a GPU they need a few multiprocessors before the kernel takes them all.
void Executor::enqueue(const BoundStep& step, int32_t index, bool stamped) {
  Device& device = rank_.device;
  const auto stamp = [&](Queue queue) {
    if (stamped) device.stamp(queue);
  };
  device.mark(index, /*waiting=*/false);
  if (!step.messages.empty()) {
    device.order(Queue::compute, Queue::transfer);
    stamp(Queue::transfer);
    rank_.transport.exchange(step.messages);
    stamp(Queue::transfer);
  }
  if (!step.work.empty()) stamp(Queue::compute);
  for (const Work& work : step.work) {
    const auto* launch = std::get_if<Launch>(&work);
    if (launch == nullptr) {
      const auto zeroed = std::get<std::span<std::byte>>(work);
      device.fill(zeroed.data(), std::ssize(zeroed), 0);
    } else if (!step.messages.empty() && &work == &step.work.back()) {
      device.launch_before_waiting(*launch, scratch_.data());
    } else {
      device.launch(*launch, scratch_.data());
    }
  }
  if (!step.work.empty()) stamp(Queue::compute);
  if (!step.messages.empty()) {
    device.mark(index, /*waiting=*/true);
    device.order(Queue::transfer, Queue::compute);
  }
}

}  // namespace ringbench
