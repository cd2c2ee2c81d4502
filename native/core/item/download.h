#pragma once

#include "core/base/task.h"
#include "core/item/item.h"

namespace tensorspan {

/// Does what `for_each_run` does for a tensor on a GPU, in bounded host memory whatever its strides. `run` is a whole
/// number of elements. The device sends the next bytes while `sink` has the last.
void download_runs(const Tensor& tensor, size_t run, const std::function<void(std::span<const std::byte>)>& sink);

/// Gives the item as a format's writer needs it. Writers stream an ordinary tensor from any device, but look into the
/// parts of any other item, so those parts are copied to the host.
Item fit_for_writing(Item item, Task& task);

}  // namespace tensorspan
