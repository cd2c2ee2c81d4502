#pragma once

#include <vector>

#include "core/tensor/tensor.h"

namespace tensorspan {

/// `Tensor::is_shared`, on any device. Another library's device memory is not, until it has been handed over.
bool is_shared_anywhere(const Tensor& tensor);

/// `share_all` for the device tensors among `tensors`. One that lies in memory that has been in a frame becomes a view
/// of it. The rest of another library's are values: handed over where that library has surrendered them and the driver
/// can export them, and otherwise copied on their device. It may block, and may run that library's deleters.
void share_on_devices(std::vector<Tensor>& tensors);

}  // namespace tensorspan
