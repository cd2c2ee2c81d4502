#pragma once

#include <vector>

#include "core/tensor/tensor.h"

namespace tensorspan {

/// Puts the tensors of one message in shared memory. One that already lies in a shared block becomes a view of that
/// block. The rest are values. A born-shared one that only `tensors` kept alive is handed over, and the others are
/// copied; those that overlap each other are copied together and stay aliases. Device tensors go through
/// `share_on_devices`. It ends with `copy_small_parts`.
void share_all(std::vector<Tensor>& tensors);

/// Like `share_all`, but it treats even shared tensors as values, so that no later write reaches the result. Before it
/// copies anything, it throws `Code::TooLarge` when they come to more than `limit` bytes, and `Code::Device` for one on
/// a GPU.
void isolate_all(std::vector<Tensor>& tensors, size_t limit);

/// Copies out of each block of this process's that only `tensors` keep alive, if they need less than half of it, so
/// that the block is freed. Nobody is left to see that the memory has changed. With no memory for a copy, the view
/// stays.
void copy_small_parts(std::vector<Tensor>& tensors);

}  // namespace tensorspan
