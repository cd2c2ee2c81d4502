#include "core/formats/pytorch/read/tensor_classes.h"

namespace tensorspan::pytorch {
namespace {

using Ref = Pickle::Ref;

bool is_parameter_class(std::string_view name) {
  return name == "torch.nn.parameter.Parameter" || name == "torch.nn.Parameter";
}

/// Before PyTorch 0.4, a tensor could be pickled as its class, such as `torch.FloatTensor`, with its view as the state.
std::optional<Call> data_call(const Pickle& pickle, Ref ref) {
  if (!pickle[ref].is(Pickle::Kind::Object)) return {};
  const Call call = call_at(pickle, ref);
  const Ref state = pickle[ref].children[Pickle::kState];
  if (state == Pickle::kAbsent) return call;
  const bool is_tensor_class =
      call.callee.starts_with("torch.") && call.callee.ends_with("Tensor") && call.args.empty();
  if (!is_tensor_class || !pickle[state].is(Pickle::Kind::Tuple) || pickle[state].children.size() != 4) return {};
  return Call{"torch._utils._rebuild_tensor", pickle[state].children};
}

bool asks_for_grad(const Pickle& pickle, Call call) {
  const bool has_flag =
      call.callee == "torch._utils._rebuild_tensor_v2" || call.callee == "torch._utils._rebuild_tensor_v3";
  return has_flag && call.args.size() > 4 && pickle[call.args[4]].integer != 0;
}

/// A `Parameter` or a `Variable` that is pickled as its class. Its state is none, or (requires_grad, volatile, hooks),
/// or (data, grad, hooks, requires_grad, volatile).
std::optional<ClassedTensor> unwrap_variable(const Pickle& pickle, Ref ref) {
  const std::span<const Ref> args = pickle.args_of(ref);
  const Pickle::Node& state = pickle[pickle[ref].children[Pickle::kState]];
  const size_t count = state.children.size();
  const bool is_known = state.is(Pickle::Kind::None) || (state.is(Pickle::Kind::Tuple) && (count == 3 || count == 5));
  if (!is_known || (count != 5 && args.empty())) return {};
  const std::optional<Call> call = data_call(pickle, count == 5 ? state.children[0] : args[0]);
  if (!call) return {};
  ClassedTensor tensor{*call, is_parameter_class(pickle.callee_of(ref))};
  const Ref flag = count == 5        ? state.children[3]
                   : count == 3      ? state.children[0]
                   : args.size() > 1 ? args[1]
                                     : Pickle::kAbsent;
  tensor.requires_grad = flag == Pickle::kAbsent ? tensor.is_parameter : pickle[flag].integer != 0;
  return tensor;
}

}  // namespace

std::optional<ClassedTensor> unwrap_tensor(const Pickle& pickle, Ref ref) {
  const auto [name, args] = call_at(pickle, ref);
  if (is_parameter_class(name) || name == "torch.autograd.variable.Variable") return unwrap_variable(pickle, ref);
  std::optional<Call> call = data_call(pickle, ref);
  if (!call) return {};
  const bool has_state = name == "torch._utils._rebuild_parameter_with_state" && args.size() == 4;
  if (has_state || (name == "torch._utils._rebuild_parameter" && !args.empty())) {
    if (call = data_call(pickle, args[0]); !call) return {};
    return ClassedTensor{.call = *call,
                         .is_parameter = true,
                         .requires_grad = args.size() < 2 || pickle[args[1]].integer != 0,
                         .attributes = has_state ? args[3] : Pickle::kAbsent};
  }
  ClassedTensor tensor{*call};
  if ((name == "torch._tensor._rebuild_from_type_v2" || name == "torch._tensor._rebuild_from_type") &&
      args.size() == 4) {
    const std::string_view type = pickle.name_of(args[1]);
    tensor = {.call = {pickle.name_of(args[0]), pickle[args[2]].children},
              .is_parameter = is_parameter_class(type),
              .attributes = args[3]};
    if (!type.empty() && type != "torch.Tensor" && !tensor.is_parameter) tensor.subclass = args[1];
  }
  tensor.requires_grad = asks_for_grad(pickle, tensor.call);
  return tensor;
}

}  // namespace tensorspan::pytorch
