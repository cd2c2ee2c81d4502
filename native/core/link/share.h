#pragma once

#include <vector>

#include "core/tensor/tensor.h"

namespace tensorspan {

/// Puts the tensors of one message in shared memory. A tensor that already lies in a shared block becomes a view of
/// that block. A born-shared tensor that only `tensors` keeps alive is handed over. Any other is copied, and tensors
/// that overlap are copied together, so that they still alias one another. Device tensors go through
/// `share_on_devices`. The last step is `copy_small_parts`.
void share_all(std::vector<Tensor>& tensors);

/// Like `share_all`, but copies shared tensors too, so that no later write reaches the result. Before it copies
/// anything, it throws `Code::TooLarge` if the tensors come to more than `limit` bytes, and `Code::Device` if one is on
/// a GPU.
void isolate_all(std::vector<Tensor>& tensors, size_t limit);

/// Frees each block of this process's that only `tensors` keep alive, if they need less than half of it, by copying
/// them out. Nobody else has such a block, so nobody can tell. With no memory for a copy, a tensor stays a view.
void copy_small_parts(std::vector<Tensor>& tensors);

}  // namespace tensorspan
