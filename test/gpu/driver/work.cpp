// Pending work, which runs as late as the rules allow.
#include <chrono>
#include <map>

#include "driver.h"

namespace driver {
namespace {

/// By id, which is an order that respects every dependency.
using WorkSet = std::map<uint64_t, WorkPtr>;
WorkSet& pending = immortal<WorkSet>();

int64_t now_ms() {
  using namespace std::chrono;
  return duration_cast<milliseconds>(steady_clock::now().time_since_epoch()).count();
}

/// `last`, and all that it waits for.
WorkSet unfinished_up_to(const WorkPtr& last) {
  WorkSet found;
  std::vector<WorkPtr> unvisited{last};
  while (!unvisited.empty()) {
    const WorkPtr work = std::move(unvisited.back());
    unvisited.pop_back();
    if (!work || work->done || !found.emplace(work->id, work).second) continue;
    unvisited.insert(unvisited.end(), work->after.begin(), work->after.end());
  }
  return found;
}

void check_races(const WorkPtr& work) {
  WorkSet earlier;
  for (const auto& [id, other] : pending) {
    const bool conflict = work->writes.overlaps(other->writes) || work->writes.overlaps(other->reads) ||
                          work->reads.overlaps(other->writes);
    if (!conflict) continue;
    if (earlier.empty()) earlier = unfinished_up_to(work);
    if (!earlier.contains(id)) return report("races with pending work on another stream");
  }
}

bool can_run(Work& work) {
  if (work.ready) return work.ready();
  if (!work.writes.size) return true;
  if (!work.due_ms) work.due_ms = now_ms() + settings().slow_ms;
  return !settings().hold && now_ms() >= work.due_ms;
}

void retire(Work& work) {
  work.done = true;
  work.after.clear();
  pending.erase(work.id);
  count("pendingWork", -1);
}

}  // namespace

WorkPtr submit(Work description) {
  const auto work = std::make_shared<Work>(std::move(description));
  work->id = next_id();
  check_races(work);
  pending.emplace(work->id, work);
  count("pendingWork");
  return work;
}

void finish(WorkPtr last, bool may_block) {
  if (!last) return;
  for (const auto& [id, work] : unfinished_up_to(last)) {
    while (!work->done && !can_run(*work)) {
      if (!may_block) throw kNotReady;
      pause();
    }
    if (work->done) continue;
    if (work->run) work->run();
    retire(*work);
  }
  if (const int error = contexts[last->device].error) throw Status{error};
}

void finish_all(int device) {
  // Newest first, so that streams with no order between them run in the order that their author did not expect.
  const WorkSet snapshot = pending;
  for (auto each = snapshot.rbegin(); each != snapshot.rend(); ++each) {
    if (each->second->device == device) finish(each->second);
  }
}

void discard_work(int device) {
  for (const auto& [id, work] : WorkSet(pending)) {
    if (work->device == device) retire(*work);
  }
}

void check_idle(Range range) {
  bool busy = false;
  for (const auto& [id, work] : pending) {
    if (!range.overlaps(work->reads) && !range.overlaps(work->writes)) continue;
    busy = true;
    work->run = nullptr;
    work->reads = work->writes = {};
  }
  if (busy) report("work on this memory is still pending");
}

}  // namespace driver
