#pragma once

namespace tensorspan::os {

/// Whether any process has the file open, or mapped, for writing. `fd` is open only for reading. False also where the
/// system cannot tell, as for another user's file or one on a network, and without
/// `Feature::WriterDetection`.
bool is_open_for_writing(int fd);

}  // namespace tensorspan::os
