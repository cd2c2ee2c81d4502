#include "core/memory/fork.h"

#include <mutex>

#include "core/memory/born_shared.h"
#include "core/memory/pipe_loans.h"
#include "core/os/fork.h"

namespace tensorspan {
namespace {

/// What the child of this thread's fork will have of its parent's.
thread_local std::vector<BlockPtr> childs_blocks;
thread_local ChildsDescriptors childs_descriptors;

void before_fork() {
  born_shared::before_fork();
  childs_blocks = live_blocks();
  std::erase_if(childs_blocks, [](const BlockPtr& block) { return born_shared::is_private(*block); });
  if (!childs_blocks.empty()) childs_descriptors = lend_to_forked_child(childs_blocks);
}

void in_parent() {
  childs_descriptors = {};
  born_shared::after_fork_in_parent();
  childs_blocks.clear();
}

void in_child() {
  note_forked_child();
  born_shared::after_fork_in_child();
  inherit_blocks(std::exchange(childs_blocks, {}), std::exchange(childs_descriptors, {}));
}

}  // namespace

void guard_forks() {
  static std::once_flag once;
  std::call_once(once, [] { os::on_fork(before_fork, in_parent, in_child); });
}

void own_inherited_memory() {
  born_shared::resume_in_child();
  const std::vector<BlockPtr> blocks = inherited_blocks();
  for (auto block = blocks.begin(); block != blocks.end();) {
    const SegmentPtr segment = (*block)->segment();
    std::vector<std::span<const std::byte>> in_use;
    for (; block != blocks.end() && (*block)->segment() == segment; ++block) {
      in_use.emplace_back((*block)->data(), (*block)->size());
      (*block)->list();
    }
    Segment::move_to_own_file(segment, in_use);
  }
}

}  // namespace tensorspan
