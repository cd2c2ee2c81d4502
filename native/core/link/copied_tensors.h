#pragma once

#include <span>
#include <vector>

#include "core/tensor/tensor.h"

namespace tensorspan {

/// The tensors of one message, for a peer that shares no memory with this process. See protocol/README.md.
struct CopiedTensors {
  /// The bytes to send, as flat uint8 tensors that nothing else can write to.
  std::vector<Tensor> blocks;
  /// For each tensor: its block's number from 1, its byte offset there, its dtype, rank, shape and strides.
  std::vector<int64_t> records;
};

/// Copies what others could still write to. Throws as `isolate_all` does.
CopiedTensors pack_copied_tensors(std::vector<Tensor> tensors, size_t limit);

/// The views of `blocks` that `records` describes. Throws `Code::Protocol` for a bad record.
std::vector<Tensor> unpack_copied_tensors(std::span<const Tensor> blocks, std::span<const std::byte> records);

}  // namespace tensorspan
