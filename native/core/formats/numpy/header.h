#pragma once

#include <functional>
#include <optional>

#include "core/tensor/tensor.h"

/// The header of an .npy file. The functions here throw message fragments.
namespace tensorspan::numpy {

inline constexpr std::string_view kMagic = "\x93NUMPY";
/// Data starts at a multiple of this in the files that NumPy writes.
inline constexpr uint32_t kAlignment = 64;
/// Nearly every header has this many bytes, and so takes one read.
inline constexpr uint64_t kUsualHeaderSize = 128;

struct Header {
  /// All that comes before the data.
  std::string bytes;
  int version = 1;
  /// The dtype is absent when no tensor has such elements, and `foreign` then names their kind, such as "object".
  std::optional<DType> dtype;
  std::string foreign;
  /// A message fragment, for elements that are neither numbers nor text. Otherwise it is empty.
  std::string refusal;
  /// The code points or bytes in each element of "str" or "bytes".
  int64_t width = 0;
  bool is_big_endian = false;
  bool is_fortran = false;
  Dims shape;
};

/// `read_start(size)` gives the file's first `size` bytes, or all of a shorter one.
Header read_header(const std::function<std::string(uint64_t)>& read_start);

bool has_descr(DType dtype);

/// How a header names little-endian data of a dtype that `has_descr`.
std::string descr_of(DType dtype);

/// Makes the header for row-major data.
std::string make_header(std::string_view descr, const Dims& shape, int version);

}  // namespace tensorspan::numpy
