#pragma once

#include "core/checkpoint/convert/transform.h"
#include "core/checkpoint/shards/locate.h"
#include "core/checkpoint/structure.h"

namespace tensorspan {

/// All that is decided before a conversion reads any data.
struct Conversion {
  const FormatTable& formats;
  const ConvertOptions& options;
  const Index& index;
  /// The target's path, as the user gave it.
  const std::string& target;
  Destination destination;
  /// The structure that is to be saved. Where entries are tied, its item is the first of them.
  Value root;
  Naming naming;
  /// What becomes of each entry, by its position in the index.
  std::vector<Change> changes;
  /// The options of the save, with the metadata that is to be saved.
  WriteOptions write;
  Notes notes;
  /// The name of the mix of types that the changes make, if the target's `ModelRules` chose one.
  std::string_view mix = {};

  Description description(size_t position) const { return changes[position].apply(index.entries[position]); }
};

/// What a conversion has done. docs/converting.md describes the fields.
struct Report {
  std::string_view format;
  uint64_t tensors = 0;
  uint64_t bytes = 0;
  uint64_t cast = 0;
  uint64_t quantized = 0;
  uint64_t dequantized = 0;
  uint64_t excluded = 0;
  Notes notes = {};
  /// The names that have a copy of a tensor that they shared.
  std::vector<std::string> untied = {};
};

/// Converts the checkpoint alone, with none of the files beside it.
Report convert_tensors(const FormatTable& formats, const Index& source, const std::string& to,
                       const ConvertOptions& options, Task& task);

/// Throws one error for all that the target cannot hold. What the options allow to be dropped is taken out instead, and
/// all that the target will keep differently is noted.
void fit_to_target(Conversion& conversion);

/// Throws `Code::InvalidArgument` if `path` is the file of `source`, and that has more than its index has.
void check_spares_program(const Index& source, const std::string& path);

/// Throws `Code::File`, with `EEXIST`, if saving to `destination` would replace or remove a file.
void check_vacant(const Destination& destination);

}  // namespace tensorspan
