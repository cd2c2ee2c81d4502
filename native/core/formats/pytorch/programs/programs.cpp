#include "core/formats/pytorch/programs/programs.h"

namespace tensorspan::pytorch {
namespace {

struct Layout {
  /// The archive has both of these members in the program's folder.
  std::string_view marker;
  std::string_view companion;
  ProgramKind kind;
};

/// A package's resources may have any names, so it comes first.
constexpr Layout kLayouts[] = {
    {".data/extern_modules", ".data/extern_modules", {"package", read_package}},
    {"extern_modules", "version", {"package", read_package}},
    {"archive_format", "archive_version", {"pt2", read_exported}},
    {"serialized_exported_program.json", "version", {"pt2", read_flat_exported}},
    {"constants.pkl", "data.pkl", {"torchscript", read_script}},
    {"model.json", "version", {"torchscript", read_json_script}},
};

}  // namespace

std::optional<Program> find_program(const zip::Archive& archive) {
  for (const Layout& layout : kLayouts) {
    for (const zip::Member& member : archive.members()) {
      if (!member.name.ends_with(layout.marker)) continue;
      std::string folder = member.name.substr(0, member.name.size() - layout.marker.size());
      const bool is_outermost = folder.empty() || folder.find('/') == folder.size() - 1;
      if (is_outermost && archive.find(folder + std::string(layout.companion)) != nullptr)
        return Program{layout.kind, std::move(folder)};
    }
  }
  return {};
}

bool starts_program(std::string_view name) {
  const std::string_view rest = name.substr(name.find('/') + 1);
  return rest == "data/0" || rest == "data/weights/weight_0" || rest == ".data/0.storage" ||
         name == "serialized_exported_program.json";
}

}  // namespace tensorspan::pytorch
