#include <sys/eventfd.h>

#include "core/base/error.h"
#include "core/os/wake_signal.h"

tensorspan::os::WakeSignal tensorspan::os::WakeSignal::create() {
  Descriptor event(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!event) fail_system("create an event descriptor");
  return WakeSignal(std::move(event));
}
