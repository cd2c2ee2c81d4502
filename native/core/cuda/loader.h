#pragma once

#include <string>

#include "core/cuda/driver.h"

namespace tensorspan::cuda {

/// What came of loading the driver.
struct Loaded {
  Driver table;
  /// 0 without a driver.
  int version = 0;
  /// Why it cannot be used, as a sentence. Empty when it can.
  std::string reason;
};

/// Tries once. Thread-safe.
const Loaded& load_driver();

/// Whether any library of this process has initialised the driver. Asking neither loads nor initialises it.
bool has_started();

/// Whether this process is a fork of one that had initialised the driver.
bool is_forked_child();

/// "CUDA_ERROR_ILLEGAL_ADDRESS (700)".
std::string describe_status(const Driver& table, Status status);

}  // namespace tensorspan::cuda
