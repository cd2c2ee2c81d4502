#pragma once

#include "core/value/value.h"

namespace tensorspan {

/// For each of the `count` items of `structure`, whether it is what a trainer keeps in order to resume: the state of an
/// optimizer, a scheduler, a loss scaler or a random generator, or master weights. A tensor that is also mentioned
/// outside such state is a weight.
std::vector<bool> find_optimizer_state(const Value& structure, size_t count);

}  // namespace tensorspan
