#include "core/os/wake_signal.h"

tensorspan::os::WakeSignal tensorspan::os::WakeSignal::create() { return create_as_stream(); }
