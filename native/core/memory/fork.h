#pragma once

namespace tensorspan {

/// Makes `fork` safe for a child that goes on running, such as a DataLoader worker: it gets a pool of its own, and no
/// block that it can see is reused until it and its own children have exited or called `exec`.
void guard_forks();

}  // namespace tensorspan
