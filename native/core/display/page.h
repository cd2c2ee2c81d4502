#pragma once

#include "core/display/display.h"

/// A page is HTML and plain text, written together. There are no scripts, style sheets or text colours, so the theme
/// applies and a notebook's sanitizer has little to remove.
namespace tensorspan::display {

/// Words of our own, which need no escaping.
Shown words(std::string text);
/// Shows text from anywhere else.
Shown literal(std::string_view text, size_t limit = 160);
Shown operator+(Shown left, const Shown& right);

struct Cell {
  Shown content;
  /// The style is inline CSS.
  std::string style = {};
  bool is_header = false;
};
using Row = std::vector<Cell>;

inline constexpr const char* kLeft = "text-align:left";
inline constexpr const char* kRight = "text-align:right;white-space:nowrap";

class Page {
 public:
  /// `name` and `facts` may be empty.
  Page(std::string_view kind, std::string_view name, const std::string& facts);

  void line(const Shown& content);
  /// The rows are equally long.
  void table(const Row& header, const std::vector<Row>& rows);
  Shown finish() const;

 private:
  Shown shown_;
};

}  // namespace tensorspan::display
