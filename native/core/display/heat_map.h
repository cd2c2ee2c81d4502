#pragma once

#include "core/display/display.h"
#include "core/display/sample.h"

namespace tensorspan::display {

/// Colours for a grid's values: blue below zero and red above. With both signs, the scale is even about zero.
class HeatMap {
 public:
  explicit HeatMap(Grid grid);

  /// Each cell is this many pixels.
  std::string picture(size_t cell_width, size_t cell_height) const;
  /// Stretched to this many pixels.
  std::string thumbnail(size_t width, size_t height) const;
  std::string legend() const;
  /// CSS for a table's cell, faint enough for text of any theme. Empty for none.
  std::string tint(double value) const;

 private:
  /// From -1 to 1, for a finite value.
  double heat(double value) const;
  uint8_t colour_of(const std::optional<double>& value) const;

  Grid grid_;
  /// The ends of the scale. `low_` is the greater when no value is finite.
  double low_;
  double high_;
};

}  // namespace tensorspan::display
