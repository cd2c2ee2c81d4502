#pragma once

#include "core/formats/pytorch/read/tensors.h"

namespace tensorspan::pytorch {

/// What a pickle says about a tensor, around the call that makes its data.
struct ClassedTensor {
  Call call;
  bool is_parameter = false;
  bool requires_grad = false;
  /// A global, unless the class is `torch.Tensor` or `Parameter`.
  Pickle::Ref subclass = Pickle::kAbsent;
  Pickle::Ref attributes = Pickle::kAbsent;
};

/// Takes off any of the ways in which a version of PyTorch wraps a tensor. `find_tensor` then tells whether the call
/// makes one. An object with a state that no tensor has gives nothing.
std::optional<ClassedTensor> unwrap_tensor(const Pickle& pickle, Pickle::Ref ref);

}  // namespace tensorspan::pytorch
