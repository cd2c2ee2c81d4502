#pragma once

#include <cstdint>
#include <string>

// Names for this process, for its user, and for the things that it makes.
namespace tensorspan::os {

using ProcessId = int32_t;

ProcessId process_id();

/// Text that stands for this process's user on this machine, such as "1000@laptop".
std::string user_at_host();

/// Random bits from the system, which differ in a forked child too. The result is never 0. Throws `Code::System`.
uint64_t random_id();

}  // namespace tensorspan::os
