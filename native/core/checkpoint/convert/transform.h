#pragma once

#include "core/checkpoint/convert/convert.h"
#include "core/checkpoint/notes.h"

/// Casting, quantizing and dequantizing the items of a conversion.
namespace tensorspan {

/// Whether `dtype` can be cast from and to: a real float, but not float8_e8m0fnu, which holds only scales.
bool is_castable(DType dtype);

/// What becomes of one item.
struct Change {
  enum class Kind : uint8_t { None, Cast, Quantize, Dequantize };
  Kind kind = Kind::None;
  /// `Quantize` makes these blocks, and `Cast` and `Dequantize` make `dtype`.
  const QuantType* blocks = nullptr;
  DType dtype = DType::Float32;
  bool drops_attributes = false;

  Description apply(Description item) const;
};

/// Decides what the options make of one item, and adds a note for a float tensor that they do not reach.
Change choose_change(const std::string& name, const Description& item, const ConvertOptions& options, Notes& notes);

/// What a cast has done to one item's values besides rounding them.
struct Losses {
  bool allows_overflow = false;
  std::atomic<bool> has_overflow{false};
  /// A value that was not zero has become zero.
  std::atomic<bool> has_underflow{false};
};

/// Applies the change, and frees the memory of `item` as it goes, so that the old and new data together take little
/// more than the larger. Throws a message fragment for a value that the new type cannot hold, unless the value
/// overflows and `losses` allows that.
Item transform(Item item, const Change& change, Losses& losses, Task& task);

}  // namespace tensorspan
