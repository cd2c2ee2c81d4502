// The commands that README.md lists.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <sstream>

#include "driver.h"

namespace driver {
namespace {

struct Failure {
  int status = 0;
  int64_t skip = 0;
  /// Negative for ever.
  int64_t times = -1;
};

struct Controls {
  Settings settings;
  std::map<std::string, Failure, std::less<>> failures;
  std::set<std::string, std::less<>> dropped;
  std::map<int, int> attributes{{41, 1}, {99, 1}, {102, 1}, {103, 1}, {113, 1}, {125, 1}};
};
Controls& controls = immortal<Controls>();

void apply_environment();

void apply(const std::string& command) {
  std::istringstream words(command);
  std::string verb, symbol;
  int number = 0;
  if (!(words >> verb)) return;
  if (verb == "fail") {
    Failure failure;
    words >> symbol >> failure.status;
    if (words && !words.eof()) words >> failure.skip >> failure.times;
    controls.failures[symbol] = failure;
  } else if (verb == "drop") {
    words >> symbol;
    controls.dropped.insert(symbol);
  } else if (verb == "poison") {
    words >> number;
    for (int device = 0; device < kMaxDevices; ++device) poison(device, number);
  } else if (verb == "attribute") {
    words >> number;
    words >> controls.attributes[number];
  } else if (verb == "devices") {
    words >> number;
    controls.settings.devices = std::min(number, kMaxDevices);
  } else if (verb == "memory") {
    words >> controls.settings.memory;
  } else if (verb == "slow") {
    words >> controls.settings.slow_ms;
  } else if (verb == "hold" || verb == "resume") {
    controls.settings.hold = verb == "hold";
  } else if (verb == "reset") {
    controls = {};
    apply_environment();
  } else {
    words.setstate(std::ios::failbit);
  }
  if (!words) log_violation("bad control: " + command);
}

void apply_environment() {
  const char* text = std::getenv("TEST_DRIVER_CONTROLS");
  std::istringstream commands(text ? text : "");
  for (std::string command; std::getline(commands, command, ';');) apply(command);
}

}  // namespace

const Settings& settings() { return controls.settings; }

void read_controls() {
  static const int file = (apply_environment(), open(shared_path("controls").c_str(), O_RDONLY | O_CLOEXEC));
  static std::string& unread = immortal<std::string>();
  if (file < 0) return;
  char buffer[4096];
  for (ssize_t size; (size = read(file, buffer, sizeof buffer)) > 0;) unread.append(buffer, size);
  for (size_t end; (end = unread.find('\n')) != std::string::npos; unread.erase(0, end + 1)) {
    const size_t space = unread.find(' ');
    const std::string target = unread.substr(0, space);
    if (target == "all" || target == std::to_string(getpid())) apply(unread.substr(space + 1, end - space - 1));
  }
}

int attribute(int which) {
  const auto found = controls.attributes.find(which);
  require(found != controls.attributes.end(), "the test driver does not know this attribute");
  return found->second;
}

bool is_dropped(const char* symbol) { return controls.dropped.contains(symbol); }

int take_failure(const char* symbol) {
  const auto found = controls.failures.find(symbol);
  if (found == controls.failures.end()) return 0;
  Failure& failure = found->second;
  if (failure.skip-- > 0 || failure.times == 0) return 0;
  --failure.times;
  return failure.status;
}

}  // namespace driver
