#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace tensorspan::display {

struct Colour {
  uint8_t red, green, blue, alpha = 255;
};

/// Gives an <img> that carries its own PNG. `pixels` are positions in `palette`, in rows of `width`. `attributes` is
/// HTML.
std::string image_tag(std::span<const uint8_t> pixels, size_t width, std::span<const Colour> palette,
                      const std::string& attributes);

}  // namespace tensorspan::display
