#pragma once

#include "core/checkpoint/format.h"

namespace tensorspan {

/// Every format that tensorspan reads or writes. The table lasts as long as the process.
const FormatTable& formats();

}  // namespace tensorspan
