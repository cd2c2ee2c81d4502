#pragma once

#include <cstdint>
#include <string>

namespace tensorspan {

/// The bytes that this process could still fill before it is killed for them: what the machine has free or can free,
/// with swap, within the limits of its control groups. The kernel's files are looked for under `root`. Thread-safe.
uint64_t available_memory(const std::string& root = "");

}  // namespace tensorspan
