#pragma once

#include "core/base/process_local.h"
#include "core/os/descriptor.h"
#include "core/os/fork.h"

namespace tensorspan::os {

/// Owns a descriptor that forked children do not keep, so that whatever it holds open ends with this process. In a
/// forked child it is empty.
class UnforkedDescriptor {
 public:
  explicit UnforkedDescriptor(Descriptor descriptor) : descriptor_(std::move(descriptor)) {
    if (descriptor_) close_in_forks(descriptor_.get());
  }
  ~UnforkedDescriptor() { reset(); }

  int get() const { return is_in_forked_child() ? -1 : descriptor_.get(); }
  explicit operator bool() const { return get() >= 0; }
  bool is_in_forked_child() const { return fork_detector_.inherited(); }

  void reset() {
    // The fork has closed the child's copy, whose number may since have been reused.
    if (is_in_forked_child()) descriptor_.release();
    if (descriptor_) stop_closing_in_forks(descriptor_.get());
    descriptor_.reset();
  }

 private:
  Descriptor descriptor_;
  ForkDetector fork_detector_;
};

}  // namespace tensorspan::os
