#pragma once

#include <memory>
#include <string>
#include <vector>

// Where local sockets listen. Each user has a space of names, and a name is free again however its process ends.
namespace tensorspan::os {

struct LocalName {
  static constexpr size_t kLongestLabel = 80;

  /// What `listed_labels` shows for the name, with no control characters. A name with an empty label is not listed.
  std::string label;
  /// 64 hex digits, which differ for each name.
  std::string digest;
};

/// The bytes of a Unix socket's address: a path, or a zero and an abstract name.
std::string address_of(const LocalName& name);

/// Whatever keeps an address ready for a socket to listen at. A forked child has no share in it.
class AddressReservation {
 public:
  virtual ~AddressReservation() = default;
};

/// Comes before a socket listens at the name's address, and must outlive that socket. Returns null if the name is in
/// use, although some systems tell that only when the socket listens. Throws `Code::System`.
std::unique_ptr<AddressReservation> reserve_address(const LocalName& name);

/// The labels of the names that are in use, in no order.
std::vector<std::string> listed_labels();

}  // namespace tensorspan::os
