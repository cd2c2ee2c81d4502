#pragma once

#include "core/checkpoint/convert/rename.h"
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
  /// The dotted path of the part to convert.
  std::optional<std::string> root;
  std::vector<std::string> include;
  std::vector<std::string> exclude;
  /// What a function of the caller's has made of each of `names_to_rename`. The rules of `rename` come after that.
  std::optional<std::vector<std::string>> new_names;
  std::vector<RenameRule> rename;
  /// Left out, it undoes only the ties that the library of a model's folder would lose.
  std::optional<bool> untie;
  /// The tensors that `untie` passes over. It is no option of the caller's, and may be null.
  std::function<bool(const Description&)> keeps_tie;
  /// A strict conversion refuses attributes and metadata that the target has no place for. Any other drops them with a
  /// note.
  bool strict = true;
  bool overwrite = true;

  bool changes_names() const { return root || new_names || !rename.empty() || untie.value_or(false); }
};

/// Reads the options as `parse_write_options` does, with the fields of `ConvertOptions` as further keys.
ConvertOptions parse_convert_options(Value options);

/// A list of the names that are left once the options root, include and exclude have been applied.
Value names_to_rename(const Index& index, ConvertOptions options);

/// Streams an open checkpoint into another, verifying as it goes. `to` may replace its files. The source's metadata
/// comes first, and that of `options` goes over it. The old checkpoint stays whole unless this succeeds.
///
/// Returns the report of docs/converting.md: a dict of format, tensors, bytes, cast, quantized, dequantized, excluded
/// and notes.
Value convert_checkpoint(const FormatTable& formats, const Index& index, const std::string& to,
                         const ConvertOptions& options, Task& task);

/// The same from a path, which may also be the folder of a pipeline of several models.
Value convert_checkpoint(const FormatTable& formats, const std::string& from, const std::string& to,
                         const ConvertOptions& options, Task& task);

}  // namespace tensorspan
