#include "tool/advise/costing.hpp"

#include <algorithm>

#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

double port_bytes(const Ports& ports, const std::function<bool(TensorId)>& wanted) {
  double bytes = 0;
  for (const std::vector<Port>* list : {&ports.inputs, &ports.outputs}) {
    for (const Port& port : *list) {
      if (wanted(port.tensor))
        bytes += static_cast<double>(port.view.shape.elements()) * size_of(port.view.dtype);
    }
  }
  return bytes;
}

// What a layer leaves on the first rank, which has the most tokens, while the others run.
double kept_bytes(const AdviceRequest& request, const Case& c, const Plan& plan) {
  if (request.phase == ModelPhase::train) {
    if (request.recompute) return 0;
    return port_bytes(plan.ports(0), [](TensorId tensor) { return !is_gradient(tensor); });
  }
  const Model& model = request.model;
  const int64_t width = model.latent_dim > 0 ? model.latent_dim + model.rotary_dim
                                             : c.kv_heads * (c.head_dim + c.value_dim);
  const int64_t tokens = std::min(plan.keys(0).size(), c.window > 0 ? c.window : c.seq_len);
  return static_cast<double>(c.batch * tokens) * static_cast<double>(width * size_of(c.dtype));
}

// The fastest measurement of just this case. The inputs' values do not matter.
const Result* measurement_of(const AdviceRequest& request, const Case& c) {
  const Result* found = nullptr;
  for (const Result& result : request.measured) {
    if (result.job.c.ranks != c.ranks || result.job.c.seq_len != c.seq_len) continue;
    Case measured = result.job.c;
    measured.seed = c.seed;
    measured.scale = c.scale;
    if (measured == c && (found == nullptr || result.timing->median_ms < found->timing->median_ms))
      found = &result;
  }
  return found;
}

std::string modelled_kernel(const Hardware& hardware) {
  const std::string& kernel = hardware.profile.placement.kernel;
  return (kernel.empty() ? "the profile's kernel" : kernel) +
         (hardware.framework_stack ? " in a framework" : "");
}

// Gathers the kinds of layer, one at a time.
class Tally {
 public:
  Tally(const AdviceRequest& request, Costed& costed)
      : request_(request), costed_(costed), candidate_(costed.candidate) {
    const auto& hardware = request.hardware;
    if (hardware && (candidate_.ranks == 1 || !hardware->profile.links.empty()))
      machine_.emplace(Machine{*hardware, ranks_per_node(request)});
  }

  void add(const Layers& layers) {
    const Plan plan = plan_of(layers.c);
    const Prediction prediction = predict(layers.c, plan, machine_, layers.flop_scale);
    add_time(layers, prediction.time);

    const double kept = kept_bytes(request_, layers.c, plan);
    all_kept_ += static_cast<double>(layers.count) * kept;
    const double tensors = port_bytes(plan.ports(0), [](TensorId) { return true; });
    const MemoryUse memory{tensors, std::max(prediction.bytes - tensors, 0.0), -kept};
    if (!candidate_.memory || memory.total() > candidate_.memory->total())
      candidate_.memory = memory;
  }

  void finish() {
    candidate_.memory->other_layers += all_kept_;
    if (machine_) costed_.modelled = modelled_;
    if (!machine_ && unmeasured_) return;
    candidate_.predicted_ms = mean_ms_;
    candidate_.source = !unmeasured_           ? TimeSource::measured
                        : measured_ != nullptr ? TimeSource::partly_measured
                                               : TimeSource::modelled;
    if (measured_ != nullptr) {
      candidate_.kernel = measured_->placement.kernel;
      if (const auto& breakdown = measured_->timing->breakdown)
        costed_.measured_bound = breakdown->bound;
    }
    if (unmeasured_)
      candidate_.kernel += (measured_ != nullptr ? ", " : "") + modelled_kernel(machine_->hardware);
  }

 private:
  void add_time(const Layers& layers, const Seconds& time) {
    const Model& model = request_.model;
    const double share =
        static_cast<double>(layers.count) / static_cast<double>(model.layers - model.other_layers);
    modelled_.add(time, share);
    const Result* result = measurement_of(request_, layers.c);
    if (measured_ == nullptr) measured_ = result;
    unmeasured_ = unmeasured_ || result == nullptr;
    if (result == nullptr && !machine_) return;
    const double ms = result != nullptr ? result->timing->median_ms : time.total() * 1e3;
    (layers.sliding ? candidate_.sliding_layer_ms : candidate_.full_layer_ms) = ms;
    mean_ms_ += share * ms;
  }

  const AdviceRequest& request_;
  Costed& costed_;
  Candidate& candidate_;
  std::optional<Machine> machine_;
  Seconds modelled_;
  double mean_ms_ = 0;
  double all_kept_ = 0;
  const Result* measured_ = nullptr;  // of the first kind that was
  bool unmeasured_ = false;           // some kind was not
};

}  // namespace

void cost(const AdviceRequest& request, Costed& costed) {
  Tally tally(request, costed);
  for (const Layers& layers : layers_of(request, costed.candidate)) tally.add(layers);
  tally.finish();
}

}  // namespace ringbench
