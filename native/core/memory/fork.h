#pragma once

namespace tensorspan {

/// Makes `fork` safe for a child that goes on running, such as a DataLoader worker: it gets a pool of its own, and no
/// block that it can see is reused until it and its own children have exited or called `exec`.
void guard_forks();

/// For a forked child that is to be a worker, and has no second thread yet. It gets its own copy of each block that it
/// inherited, at the same address, and may share those and allocate as its parent could. Throws `Code::OutOfMemory` and
/// `Code::System`.
void own_inherited_memory();

}  // namespace tensorspan
