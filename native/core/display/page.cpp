#include "core/display/page.h"

#include <algorithm>

#include "core/display/text.h"

namespace tensorspan::display {
namespace {

size_t width_of(const std::string& text) {
  return static_cast<size_t>(std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; }));
}

std::string row_html(const Row& row) {
  std::string html = "<tr>";
  for (const Cell& cell : row) {
    const std::string tag = cell.is_header ? "th" : "td";
    html += "<" + tag + " style=\"padding:2px 8px;" + cell.style + "\">" + cell.content.html + "</" + tag + ">";
  }
  return html + "</tr>";
}

std::string row_text(const Row& row, const std::vector<size_t>& widths) {
  std::string line = "\n";
  for (size_t at = 0; at < row.size(); ++at) {
    const std::string& text = row[at].content.text;
    const std::string padding(widths[at] - width_of(text), ' ');
    line += (row[at].style.starts_with(kLeft) ? text + padding : padding + text) + "  ";
  }
  return line.erase(line.find_last_not_of(' ') + 1);
}

}  // namespace

Shown words(std::string text) { return {text, text}; }

Shown literal(std::string_view text, size_t limit) {
  // MathJax leaves what is in <code> alone, and `dir` keeps right-to-left letters from moving their neighbours.
  Shown shown{"<code dir=\"ltr\" style=\"background:none;padding:0;white-space:pre-wrap\">", printable(text, limit)};
  for (const char byte : shown.text) {
    if (std::string_view("&<>\"'$").find(byte) == std::string_view::npos) {
      shown.html += byte;
    } else {
      shown.html += "&#" + std::to_string(byte) + ";";
    }
  }
  shown.html += "</code>";
  return shown;
}

Shown operator+(Shown left, const Shown& right) {
  left.html += right.html;
  left.text += right.text;
  return left;
}

Page::Page(std::string_view kind, std::string_view name, const std::string& facts) {
  Shown heading{"<b>" + std::string(kind) + "</b>", std::string(kind)};
  if (!name.empty()) heading = heading + words(" ") + literal(name, 400);
  if (!facts.empty()) heading = heading + words(" · " + facts);
  shown_ = {"<div class=\"tensorspan\" style=\"overflow-wrap:break-word\"><div>" + heading.html + "</div>",
            heading.text};
}

void Page::line(const Shown& content) {
  shown_.html += "<div style=\"margin-top:4px;font-size:90%\">" + content.html + "</div>";
  if (!content.text.empty()) shown_.text += "\n" + content.text;
}

void Page::table(const Row& header, const std::vector<Row>& rows) {
  std::vector<size_t> widths(header.size());
  const auto measure = [&](const Row& row) {
    for (size_t at = 0; at < row.size(); ++at) widths[at] = std::max(widths[at], width_of(row[at].content.text));
  };
  measure(header);
  std::ranges::for_each(rows, measure);
  shown_.html += "<div style=\"overflow-x:auto\"><table style=\"border-collapse:collapse;margin:4px 0;";
  shown_.html += "table-layout:auto\"><thead>" + row_html(header) + "</thead><tbody>";
  shown_.text += row_text(header, widths);
  for (const Row& row : rows) shown_ = std::move(shown_) + Shown{row_html(row), row_text(row, widths)};
  shown_.html += "</tbody></table></div>";
}

Shown Page::finish() const { return {shown_.html + "</div>", shown_.text}; }

Shown show_notice(std::string_view kind, std::string_view name, std::string_view state) {
  return Page(kind, name, std::string(state)).finish();
}

}  // namespace tensorspan::display
