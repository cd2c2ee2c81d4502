#pragma once

#include <algorithm>
#include <functional>
#include <optional>

#include "core/item/item.h"

/// Reads a bounded number of an item's values.
namespace tensorspan::display {

struct Element {
  /// For a complex number, the value is the magnitude.
  double value;
  /// The text is exact for integers.
  std::string text;
};

/// Reads one row-major position of a non-empty dense or quantized item, which must outlive it.
using Reader = std::function<Element(int64_t)>;
/// Throws a message fragment for a type or layout that is only carried.
Reader reader_of(const Item& item);

struct Stored {
  Dims index;
  Element element;
};

/// Visits up to `most` of a sparse item's stored values: the first ones, or with `is_spread` evenly spaced ones. Those
/// whose indices have been changed to lie outside the shape are skipped.
void for_each_stored(const Item& item, int64_t most, bool is_spread, const std::function<void(const Stored&)>& visit);

/// A grid is a tensor folded into a matrix, at a lower resolution.
struct Grid {
  int64_t rows = 0;
  int64_t columns = 0;
  /// The dims before this one run down, and the rest across.
  size_t split = 0;
  /// A cell is empty where a sparse tensor stores nothing.
  std::vector<std::optional<double>> cells;
  /// This says whether some values were not looked at.
  bool is_sampled = false;
};

struct Limits {
  int64_t rows;
  int64_t columns;
  /// This counts the values that a sparse tensor stores.
  int64_t stored;
};

/// Gives evenly spaced rows and columns, the first and last included. Of a sparse item, each cell has the stored value
/// of the greatest magnitude in its area. No dim may be 0.
Grid sample(const Item& item, Limits limits);

inline bool is_empty(const Dims& shape) { return std::find(shape.begin(), shape.end(), 0) != shape.end(); }

}  // namespace tensorspan::display
