#pragma once

#include "core/item/item.h"

/// A text array is an item of `layout::kText`. Its units are uint8 for the dtype "bytes", and otherwise code points in
/// uint32. Its elements are in row-major order, in one of two forms:
///
/// - Padded, as NumPy has them: "data" is [count, width], and zeros fill each element.
/// - Unpadded: "data" is [units], and "spans" is int64 [count, 2], with each element's start and end.
///
/// The functions here throw message fragments.
namespace tensorspan::text_array {

/// This attribute says that Python is to get the array as nested lists.
inline constexpr std::string_view kAsList = "as_list";
/// This attribute of an unpadded array is the least width to pad it to.
inline constexpr std::string_view kWidth = "width";

inline DType unit_of(const Description& array) { return array.dtype == "bytes" ? DType::UInt8 : DType::UInt32; }

/// Refuses a shape that would make many nested lists out of an array that has no bytes.
void check_empty_shape(const Dims& shape);

/// Throws unless the parts are of one of the two forms, and every code point is one of Unicode's.
void check(const Item& array);

/// Makes an unpadded array.
class Builder {
 public:
  explicit Builder(std::string_view dtype) : dtype_(dtype) {}

  /// Takes bytes, or else UTF-8 in which surrogates are allowed. Returns false for any other text.
  bool add(std::string_view element);
  /// Adds an earlier element again, with no copy.
  void repeat(size_t position);
  size_t count() const { return spans_.size() / 2; }
  Item finish(Dims shape) const;

 private:
  std::string_view dtype_;
  std::string data_;
  std::vector<int64_t> spans_;
};

// The functions below take an array that has passed `check`.

/// Why padding would lose something or take far too much room, as a message fragment. It is empty if neither is so.
std::string why_not_padded(const Item& array);
uint64_t padded_width(const Item& array);
/// Passes the padded elements to `sink`, in runs.
void for_each_padded_run(const Item& array, const std::function<void(std::span<const std::byte>)>& sink);

/// Gives the elements in nested lists, and takes the memory that they need from `budget`.
Value to_lists(const Item& array, uint64_t& budget);
/// Gives nothing unless `value` is text, bytes, or lists of one of them that have a shape and are not empty.
std::optional<Item> from_lists(const Value& value);

}  // namespace tensorspan::text_array
