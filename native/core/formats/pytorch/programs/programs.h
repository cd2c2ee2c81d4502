#pragma once

#include "core/zip/archive.h"

/// The archives in which PyTorch saves a model's code together with its weights. Only the weights are read. The readers
/// throw message fragments.
namespace tensorspan::pytorch {

struct ProgramKind {
  /// What `Index::version` has.
  std::string_view version;
  /// `folder` starts the names of the program's members. It ends with a slash, or is empty.
  Index (*read)(const zip::Archive& archive, const std::string& folder);
};

struct Program {
  ProgramKind kind;
  std::string folder;
};

/// Gives nothing for an archive of `torch.save`, and for one that is not PyTorch's.
std::optional<Program> find_program(const zip::Archive& archive);

/// Whether a member of this name, as an archive's first, tells one of these programs.
bool starts_program(std::string_view name);

Index read_script(const zip::Archive& archive, const std::string& folder);
/// TorchScript as PyTorch 1.0 to 1.2 wrote it, with a `model.json`.
Index read_json_script(const zip::Archive& archive, const std::string& folder);
Index read_exported(const zip::Archive& archive, const std::string& folder);
/// `torch.export` as PyTorch 2.1 to 2.7 wrote it, with no folder.
Index read_flat_exported(const zip::Archive& archive, const std::string& folder);
Index read_package(const zip::Archive& archive, const std::string& folder);

}  // namespace tensorspan::pytorch
