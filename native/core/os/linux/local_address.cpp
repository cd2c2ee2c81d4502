// An abstract address has no file and no permissions, and the kernel frees it when its socket closes.
#include "core/os/local_address.h"

#include <unistd.h>

#include <fstream>
#include <sstream>

namespace tensorspan::os {
namespace {

std::string abstract_prefix() { return "tensorspan/" + std::to_string(geteuid()); }

}  // namespace

std::string address_of(const LocalName& name) {
  return '\0' + abstract_prefix() + (name.label.empty() ? "#" + name.digest : "/" + name.label);
}

std::unique_ptr<AddressReservation> reserve_address(const LocalName&) { return std::make_unique<AddressReservation>(); }

std::vector<std::string> listed_labels() {
  constexpr std::string_view kFlagsOfAListener = "00010000";
  const std::string start = " @" + abstract_prefix() + "/";
  std::vector<std::string> labels;
  std::ifstream table("/proc/net/unix");
  for (std::string line; std::getline(table, line);) {
    std::istringstream row(line);
    std::string other, flags, address;
    row >> other >> other >> other >> flags >> other >> other >> other;
    std::getline(row, address);
    if (flags == kFlagsOfAListener && address.starts_with(start)) labels.push_back(address.substr(start.size()));
  }
  return labels;
}

}  // namespace tensorspan::os
