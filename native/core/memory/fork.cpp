#include "core/memory/fork.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>

#include <list>
#include <mutex>

#include "core/memory/block.h"
#include "core/memory/born_shared.h"
#include "core/memory/janitor.h"

namespace tensorspan {
namespace {

struct Child {
  /// The read end of a pipe whose write end only the child has, so it hangs up however the child ends.
  Descriptor lifeline;
  std::vector<BlockPtr> blocks;
};

struct Children {
  std::mutex mutex;
  std::list<Child> living;
};

thread_local Descriptor childs_end;

bool release_ended_children() {
  auto& children = process_local<Children>();
  const std::lock_guard lock(children.mutex);
  children.living.remove_if([](const Child& child) {
    pollfd lifeline{child.lifeline.get(), POLLIN, 0};
    return poll(&lifeline, 1, 0) > 0;
  });
  return !children.living.empty();
}

void before_fork() {
  born_shared::before_fork();
  std::vector<BlockPtr> blocks = live_blocks();
  std::erase_if(blocks, [](const BlockPtr& block) { return born_shared::has_left_segment(*block); });
  if (blocks.empty()) return;
  // With no descriptor to spare, the lifeline stays -1, which never hangs up: a leak rather than a wrong value.
  int ends[2] = {-1, -1};
  if (pipe2(ends, O_CLOEXEC) == 0) childs_end.reset(ends[1]);
  release_ended_children();
  auto& children = process_local<Children>();
  {
    const std::lock_guard lock(children.mutex);
    children.living.push_back({Descriptor(ends[0]), std::move(blocks)});
  }
  schedule_chore(release_ended_children);
}

void in_parent() {
  childs_end.reset();
  born_shared::after_fork();
}

void in_child() {
  childs_end.release();
  note_forked_child();
  born_shared::after_fork();
}

}  // namespace

void guard_forks() {
  static std::once_flag once;
  std::call_once(once, [] { pthread_atfork(before_fork, in_parent, in_child); });
}

}  // namespace tensorspan
