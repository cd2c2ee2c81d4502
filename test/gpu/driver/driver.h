#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

/// What the parts of the test driver share. It includes none of the product's headers, so that a wrong signature or
/// constant there is not repeated here. One lock guards everything, and `call` takes it.
namespace driver {

#define EXPORT extern "C" __attribute__((visibility("default"))) int

using Address = uint64_t;
using Handle = void*;

/// Thrown to end a call.
enum Status : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidContext = 201,
  kBadHandle = 400,
  kNotFound = 500,
  kNotReady = 600,
  kIllegalAddress = 700,
  kAlreadyRegistered = 712,
  kNotRegistered = 713,
  kLaunchFailed = 719,
  kNotPermitted = 800,
  kNotSupported = 801,
};

/// An object of static storage that is never destroyed, because other threads still call during `exit`.
template <class T>
T& immortal() {
  return *new T();
}

// call.cpp

enum class Needs { Nothing, Init, Context };
/// Runs the body of an exported function, unless a precondition or a control says otherwise.
int call(const char* symbol, Needs needs, const std::function<void()>& body);
/// Records a violation by the current call.
void report(const std::string& what);
/// Unless `condition` holds, records a violation and ends the call.
void require(bool condition, const char* what, Status status = kInvalidValue);
/// Lets other threads in for a moment.
void pause();
/// Runs `body` soon, on a thread of its own that holds the lock.
void in_background(std::function<void()> body);
void run_host_function(void (*function)(void*), void* argument);
/// Never the same twice, so that a stale handle is recognised.
uint64_t next_id();

// controls.cpp

struct Settings {
  int devices = 2;
  uint64_t memory = uint64_t{8} << 30;
  int slow_ms = 0;
  bool hold = false;
};
const Settings& settings();
void read_controls();
int attribute(int which);
bool is_dropped(const char* symbol);
/// The status that this call of `symbol` was told to return, or 0.
int take_failure(const char* symbol);

// records.cpp

/// The path of a file in TEST_DRIVER_DIR, or "" without that variable.
std::string shared_path(const std::string& name);
void log_violation(const std::string& line);
void count(const char* name, int64_t change = 1);

// context.cpp

constexpr int kMaxDevices = 8;

/// A device's primary context. Its index is the device's physical number, which is the same in every process.
struct Context {
  int retained = 0;
  int error = 0;
  uint64_t used_bytes = 0;
};
extern std::array<Context, kMaxDevices> contexts;

bool initialized();
int physical_device(int ordinal);
/// -1 for a device that this process does not see.
int ordinal_of(int device);
int device_of(Handle context);
/// -1 when this thread has no context.
int current_device();
void poison(int device, int status);

// work.cpp

struct Range {
  Address start = 0;
  uint64_t size = 0;
  bool overlaps(const Range& other) const {
    return size && other.size && start < other.start + other.size && other.start < start + size;
  }
  bool contains(const Range& other) const {
    return other.start >= start && other.size <= size && other.start - start <= size - other.size;
  }
};

/// One item on a stream. It runs when something waits for it, or for an item that comes after it.
struct Work {
  Range reads, writes;
  std::function<void()> run;
  std::function<bool()> ready;
  std::vector<std::shared_ptr<Work>> after;
  uint64_t id = 0;
  int device = 0;
  int64_t due_ms = 0;
  bool queried = false;
  bool done = false;
};
using WorkPtr = std::shared_ptr<Work>;

WorkPtr submit(Work work);
/// Throws `kNotReady` where it would have to block and may not.
void finish(WorkPtr work, bool may_block = true);
void finish_all(int device);
void discard_work(int device);
/// Reports and cancels pending work that uses memory which is about to go.
void check_idle(Range range);

// streams.cpp

WorkPtr enqueue(Handle stream, Work work);

}  // namespace driver
