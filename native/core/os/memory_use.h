#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/os/identity.h"

// How much memory there is, and how much a process uses, in bytes. The first three have rougher answers without
// `Feature::MemoryAccounting`, and the others have none. All are thread-safe.
namespace tensorspan::os {

/// The machine's memory, with its swap.
uint64_t machine_memory();

/// What this process could still fill before it is killed for it: what the machine has free or can free, within the
/// limits of the process's control groups. Tests give a `root`, under which the system's own files are looked for.
uint64_t available_memory(const std::string& root = "");

/// This process's resident private memory, less what its heap has free. It falls again when objects are freed, which
/// the size of the process alone does not.
int64_t private_memory_in_use();

/// The lowest limit on memory among this process's control groups, if any has one.
std::optional<uint64_t> control_group_memory_limit();

/// All that a process has resident, or nothing once it has ended.
std::optional<uint64_t> resident_memory_of(ProcessId process);
/// What a process has written and no other maps, or nothing once it has ended. This walks the process's page tables.
std::optional<uint64_t> exclusive_memory_of(ProcessId process);
/// A page for each page fault that a process has had, or nothing once it has ended. It rises when a write makes a
/// shared page the process's own, which leaves the resident figure as it was.
std::optional<uint64_t> faulted_memory_of(ProcessId process);

}  // namespace tensorspan::os
