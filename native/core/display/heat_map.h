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
  /// Gives the map stretched to this many pixels.
  std::string thumbnail(size_t width, size_t height) const;
  std::string legend() const;
  /// Gives CSS for a table's cell, faint enough for text of any theme. Empty for none.
  std::string tint(double value) const;

 private:
  /// Gives the place of a finite value on the scale, from -1 to 1.
  double heat(double value) const;
  uint8_t colour_of(const std::optional<double>& value) const;

  Grid grid_;
  /// These are the ends of the scale. `low_` is the greater when no value is finite.
  double low_;
  double high_;
};

}  // namespace tensorspan::display
