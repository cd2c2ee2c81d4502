#pragma once

#include <sys/eventfd.h>

#include "core/base/error.h"
#include "core/os/descriptor.h"

namespace tensorspan {

/// A descriptor that one thread or process makes readable to wake another. Never blocks.
class Bell {
 public:
  Bell() : file_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (!file_) fail_system("create an event descriptor");
  }
  explicit Bell(Descriptor file) : file_(std::move(file)) {}

  int fd() const { return file_.get(); }
  void ring() const { eventfd_write(fd(), 1); }
  void silence() const {
    eventfd_t count = 0;
    eventfd_read(fd(), &count);
  }

 private:
  Descriptor file_;
};

}  // namespace tensorspan
