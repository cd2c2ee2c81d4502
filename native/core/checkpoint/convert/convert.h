#pragma once

#include "core/checkpoint/format.h"

namespace tensorspan {

struct QuantType;

struct ConvertOptions {
  WriteOptions write;
  /// The dtype to cast to, for the real floats that are not quantized.
  std::optional<DType> dtype;
  const QuantType* quantize = nullptr;
  /// The name of the mix, if the option quantize is one of `kQuantMixes`. `quantize` is then its main type.
  std::string_view mix;
  bool dequantize = false;
  bool allow_overflow = false;
  std::vector<std::string> include;
  std::vector<std::string> exclude;
  /// A strict conversion refuses attributes and metadata that the target has no place for. Any other drops them with a
  /// note.
  bool strict = true;
  bool overwrite = true;
};

/// Reads the options as `parse_write_options` does, with the fields of `ConvertOptions` as further keys.
ConvertOptions parse_convert_options(Value options);

/// Streams an open checkpoint into another, verifying as it goes. `to` may replace its files. The source's metadata
/// comes first, and that of `options` goes over it. The old checkpoint stays whole unless this succeeds.
///
/// Returns the report of docs/formats.md: a dict of format, tensors, bytes, cast, quantized, dequantized, excluded and
/// notes.
Value convert_checkpoint(const FormatTable& formats, const Index& index, const std::string& to,
                         const ConvertOptions& options, Task& task);

}  // namespace tensorspan
