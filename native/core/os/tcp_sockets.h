#pragma once

#include <cstdint>
#include <string>

namespace tensorspan::os {

/// For a forked child: lets go of the TCP sockets whose own address is `host` and `port`, which a library that cannot
/// be used there has opened. `host` is numeric, and an unspecified one matches any. Each descriptor stays taken, since
/// the library believes that it owns it.
void disown_tcp_sockets(const std::string& host, uint16_t port);

}  // namespace tensorspan::os
