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
  /// As the user gave it.
  const std::string& target;
  Destination destination;
  /// What is to be saved. Each of its items is the first of the entries that are tied.
  Value root;
  Naming naming;
  /// By position in the index.
  std::vector<Change> changes;
  /// With the metadata that is to be saved.
  WriteOptions write;
  Notes notes;

  Description description(size_t position) const { return changes[position].apply(index.entries[position]); }
};

/// Throws one error for all that the target cannot hold. Takes out what it may drop instead, and notes all that it
/// will keep differently.
void fit_to_target(Conversion& conversion);

/// Throws `Code::File`, with `EEXIST`, if saving to `destination` would replace or remove a file.
void check_vacant(const Destination& destination);

}  // namespace tensorspan
