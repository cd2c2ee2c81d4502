#pragma once

#include "core/link/link.h"
#include "python/binding.h"

namespace tensorspan::python {

/// Empties `tensors`, a list of `Tensor`, into a frame's head. Whatever only that list kept alive is freed on the way.
/// An entry may be a `Claim` instead. Work that libraries have queued on shared memory is waited for.
void pack_head(Link& link, PyObject* tensors, std::span<const std::byte> body, std::vector<std::byte>& head);

/// Whether `pack_head` has such work to wait for, so that even a frame with no tensors must go through it.
bool may_have_queued_work();

/// `(tensors, body)`, where `tensors` is a tuple, or the error that a bad record calls for.
Ref to_frame(Link::Received received);

/// Moves the tensors into a tuple.
Ref wrap_all(std::vector<Tensor>& tensors);

}  // namespace tensorspan::python
