#include "core/formats/ztensor/format.h"

#include "core/formats/ztensor/manifest.h"
#include "core/formats/ztensor/writer.h"

namespace tensorspan {
namespace ztensor {
namespace {

bool detect(std::string_view start, uint64_t) {
  // Half the magic, so that a later version, or a file whose line ends were converted, is refused by name.
  return start.starts_with(kMagic2.substr(0, 4)) || (start.starts_with("ZTEN") && start.size() >= kMagicSize &&
                                                     start.find_first_not_of("0123456789", 4) >= kMagicSize);
}

Index read(const FilePtr& file) {
  try {
    const std::string magic = file->read(0, kMagicSize, "its magic number");
    if (magic == kMagic2) return read_version2(file);
    if (magic == kMagic1) return read_version1(file);
    if (magic == kMagic0) return read_version0(file);
    fail(Code::Format, "it starts with ", quote(magic), ", which is no zTensor version from 0.1 to 2.");
  } catch (const Error& error) {
    if (error.code() != Code::Format || std::string_view(error.what()).starts_with("Cannot read ")) throw;
    file->refuse(error.what());
  }
}

std::unique_ptr<FormatWriter> create(Output& output, const WriteOptions& options) {
  const std::string& version = options.version;
  if (version.empty() || version == "2" || version == "2.0") return create_version2(output, options);
  if (version == "1.2" || version == "1.2.0") return create_version1(output, options, Version::V1_2);
  if (version == "1.1" || version == "1.1.0") return create_version1(output, options, Version::V1_1);
  fail(Code::InvalidArgument, "The version of a zTensor file must be 1.1, 1.2 or 2; got ", quote(version), ".");
}

}  // namespace
}  // namespace ztensor

const Format kZTensor{
    .name = "ztensor", .extension = ".zt", .detect = ztensor::detect, .read = ztensor::read, .create = ztensor::create};

}  // namespace tensorspan
