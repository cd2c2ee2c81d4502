#include "core/display/heat_map.h"

#include <cmath>

#include "core/display/image.h"
#include "core/display/text.h"

namespace tensorspan::display {
namespace {

/// Positions in the palette. The scale follows them, with `kSteps` colours on each side of its middle.
enum : uint8_t { kAbsent, kFrame, kNaN, kAbove, kBelow, kScale };
constexpr int kSteps = 24;

const std::vector<Colour>& palette() {
  static const std::vector<Colour> colours = [] {
    std::vector<Colour> made{{128, 128, 128, 32}, {128, 128, 128}, {0, 0, 0}, {255, 214, 0}, {0, 224, 160}};
    constexpr Colour kStops[] = {{24, 72, 150}, {104, 164, 214}, {245, 243, 240}, {238, 138, 98}, {165, 20, 40}};
    for (int step = 0; step <= 2 * kSteps; ++step) {
      constexpr int kSpan = kSteps / 2;
      const int stop = std::min(step / kSpan, 3);
      const auto mix = [&](uint8_t Colour::* channel) {
        const int from = kStops[stop].*channel;
        return static_cast<uint8_t>(from + (kStops[stop + 1].*channel - from) * (step - stop * kSpan) / kSpan);
      };
      made.push_back({mix(&Colour::red), mix(&Colour::green), mix(&Colour::blue)});
    }
    return made;
  }();
  return colours;
}

/// The image is drawn at its full size, since sanitizers drop the CSS that would keep an enlarged image sharp. The
/// frame sets it off from a page of any colour.
std::string draw(size_t width, size_t height, const char* alt, const std::function<uint8_t(size_t, size_t)>& colour_at,
                 bool may_shrink = false) {
  std::vector<uint8_t> pixels((width + 2) * (height + 2), kFrame);
  for (size_t y = 0; y < height; ++y) {
    for (size_t x = 0; x < width; ++x) pixels[(y + 1) * (width + 2) + x + 1] = colour_at(x, y);
  }
  const std::string style = "display:inline;margin:0;vertical-align:middle;max-width:";
  return image_tag(pixels, width + 2, palette(),
                   "alt=\"" + std::string(alt) + "\" style=\"" + style + (may_shrink ? "100%" : "none") + "\"");
}

std::string key(const std::string& html) {
  return "<span style=\"white-space:nowrap;margin-right:12px\">" + html + "</span> ";
}

std::string swatch(uint8_t colour, const std::string& meaning) {
  return key(draw(10, 10, "", [&](size_t, size_t) { return colour; }) + " " + meaning);
}

}  // namespace

HeatMap::HeatMap(Grid grid) : grid_(std::move(grid)), low_(INFINITY), high_(-INFINITY) {
  for (const std::optional<double>& cell : grid_.cells) {
    const double value = cell.value_or(0);
    if (!std::isfinite(value)) continue;
    low_ = std::min(low_, value);
    high_ = std::max(high_, value);
  }
  if (low_ < 0 && high_ > 0) {
    high_ = std::max(high_, -low_);
    low_ = -high_;
  }
}

double HeatMap::heat(double value) const {
  if (low_ >= high_) return value > 0 ? 1 : value < 0 ? -1 : 0;
  const double heat = low_ < 0 && high_ > 0 ? value / high_ : (value - (high_ > 0 ? low_ : high_)) / (high_ - low_);
  // Another process may have written to the tensor since it was sampled.
  return std::clamp(heat, -1.0, 1.0);
}

uint8_t HeatMap::colour_of(const std::optional<double>& value) const {
  if (!value) return kAbsent;
  if (std::isnan(*value)) return kNaN;
  if (std::isinf(*value)) return *value > 0 ? kAbove : kBelow;
  return static_cast<uint8_t>(kScale + kSteps + std::lround(heat(*value) * kSteps));
}

std::string HeatMap::picture(size_t cell_width, size_t cell_height) const {
  const auto columns = static_cast<size_t>(grid_.columns);
  const auto colour_at = [&](size_t x, size_t y) {
    return colour_of(grid_.cells[y / cell_height * columns + x / cell_width]);
  };
  return draw(columns * cell_width, static_cast<size_t>(grid_.rows) * cell_height, "heat map", colour_at, true);
}

std::string HeatMap::thumbnail(size_t width, size_t height) const {
  const auto rows = static_cast<size_t>(grid_.rows), columns = static_cast<size_t>(grid_.columns);
  return draw(width, height, "heat map", [&](size_t x, size_t y) {
    return colour_of(grid_.cells[y * rows / height * columns + x * columns / width]);
  });
}

std::string HeatMap::legend() const {
  constexpr size_t kWidth = 96;
  std::string html;
  if (low_ == high_) html = swatch(colour_of(low_), format_number(low_));
  if (low_ < high_) {
    const std::string bar = draw(kWidth, 10, "to", [&](size_t x, size_t) {
      const double share = static_cast<double>(x) / (kWidth - 1);
      return colour_of(std::lerp(low_, high_, share));
    });
    html = key(format_number(low_) + " " + bar + " " + format_number(high_));
  }
  const std::pair<uint8_t, const char*> specials[] = {
      {kNaN, "NaN"}, {kAbove, "inf"}, {kBelow, "-inf"}, {kAbsent, "not stored"}};
  for (const auto& special : specials) {
    if (std::ranges::any_of(grid_.cells, [&](const auto& cell) { return colour_of(cell) == special.first; })) {
      html += swatch(special.first, special.second);
    }
  }
  return html;
}

std::string HeatMap::tint(double value) const {
  if (!std::isfinite(value)) return ";font-weight:bold";
  const long percent = low_ >= high_ ? 0 : std::lround(heat(value) * 40);
  if (percent == 0) return {};
  return std::string(";background-color:rgba(") + (percent < 0 ? "50,120,220," : "225,70,50,") +
         format_number(static_cast<double>(std::abs(percent)) / 100) + ")";
}

}  // namespace tensorspan::display
