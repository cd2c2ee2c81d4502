#include "core/formats/mega/format.h"

#include "core/formats/mega/read.h"
#include "core/formats/mega/spec.h"
#include "core/formats/mega/write.h"

namespace tensorspan {
namespace {

/// A sidecar is claimed too, so that it is refused for what it is.
bool detect(std::string_view start, uint64_t) {
  return start.starts_with(mega::kMagic) || start.starts_with(mega::kSidecarMagic);
}

}  // namespace

const Format kMega{"mega", ".mega", detect, mega::read, mega::create};

}  // namespace tensorspan
