#pragma once

#include <napi.h>

#include <utility>

#include "core/os/descriptor.h"

namespace tensorspan {

std::pair<Descriptor, Descriptor> socket_pair();

/// Gives JavaScript a descriptor, as its number. If it is still open when the environment ends, as after a thread was
/// terminated between two statements, it is closed then. Only a pipe or a socket may be handed on to a Node stream.
napi_value hand_over(napi_env env, Descriptor descriptor);

void register_descriptors(Napi::Object exports);

}  // namespace tensorspan
