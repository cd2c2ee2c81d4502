#pragma once

#include "core/checkpoint/convert/conversion.h"

namespace tensorspan {

/// Converts the checkpoint that was opened as a folder. If `to` is a folder too, it gets all that the model's library
/// needs to load it: the weights under their old stem, the files beside them, and a `config.json` with the new dtype.
/// No file of `to` changes until all have been written.
Report convert_folder(const FormatTable& formats, const Index& index, const std::string& to,
                      const ConvertOptions& options, Task& task);

/// Converts each model of a Diffusers pipeline in that way. Gives nothing unless `from` is a pipeline's folder, and
/// `to` is a folder too.
std::optional<Report> convert_pipeline(const FormatTable& formats, const std::string& from, const std::string& to,
                                       const ConvertOptions& options, Task& task);

/// Converts a checkpoint that was opened by its own name. Its neighbours stay behind, but a cast that replaces its
/// folder's model updates the `config.json` there.
Report convert_file(const FormatTable& formats, const Index& index, const std::string& to,
                    const ConvertOptions& options, Task& task);

}  // namespace tensorspan
