#pragma once

#include "core/checkpoint/format.h"
#include "core/formats/numpy/header.h"

/// One array, be it an .npy file or a member of an .npz. The functions here throw message fragments, which name
/// `format`.
namespace tensorspan::numpy {

using Sink = std::function<void(std::span<const std::byte>)>;

/// Fills all of `entry` but its name and where its one part lies. `header` has no refusal, and `data_size` bytes
/// follow it.
void describe_array(const Header& header, uint64_t data_size, Entry& entry);

/// Refuses the ways to store an array that neither format has.
void check_encoding(std::string_view format, const Encoding& encoding);

/// Refuses the options that neither format has, and returns the version of header to write.
int check_options(std::string_view format, const WriteOptions& options);

/// Refuses what neither format can hold.
void check_array(std::string_view format, const Description& item, const Encoding& encoding);

struct StoredForm {
  std::string header;
  uint64_t data_size;
};
StoredForm stored_form_of(const Item& item, int version);

/// Passes the elements to `sink` in row-major order, and advances `task`.
void write_elements(const Item& item, Task& task, const Sink& sink);

}  // namespace tensorspan::numpy
