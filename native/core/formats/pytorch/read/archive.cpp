#include "core/zip/archive.h"

#include <cstring>

#include "core/formats/pytorch/metadata.h"
#include "core/formats/pytorch/programs/programs.h"
#include "core/formats/pytorch/read/containers.h"
#include "core/formats/pytorch/read/contents.h"
#include "core/formats/pytorch/read/members.h"
#include "core/value/json.h"
#include "core/zip/records.h"

namespace tensorspan::pytorch {
namespace {

Value read_metadata(const Members& members) {
  if (members.find(kMetadataMember) == nullptr) return Value::of(Value::Kind::Dict);
  Value metadata = parse_json(members.read(kMetadataMember, kMaxMetadataSize));
  if (!metadata.is(Value::Kind::Dict)) fail(Code::Format, "its metadata is ", describe(metadata.kind), ", not a dict.");
  return metadata;
}

Index read_saved(const Members& members) {
  const std::string bytes = members.read(kPickleMember, kMaxPickleSize);
  const Pickle pickle = read_pickle(bytes);
  const Storages storages(pickle);
  for (const Storages::Named& named : storages.all()) members.place("data/" + std::string(named.key), named);
  Index index = read_contents(pickle, storages, members.archive().file());
  index.version = "zip";
  index.metadata = read_metadata(members);
  return index;
}

}  // namespace

bool is_pytorch_archive(const FilePtr& file, std::string_view start) {
  // The first member usually tells, which spares reading the directory twice, and tells a file that is cut off too.
  if (zip::LocalHeader first; start.size() >= sizeof first) {
    std::memcpy(&first, start.data(), sizeof first);
    const std::string_view name = start.substr(sizeof first, first.facts.name_size);
    if (is_saved_pickle(name) || starts_program(name)) return true;
    if (name.ends_with(".npy")) return false;
  }
  const zip::Archive archive(file);
  return find_saved_folder(archive) || find_program(archive);
}

Index read_archive(const FilePtr& file) {
  const zip::Archive archive(file);
  const std::optional<Program> program = find_program(archive);
  if (!program) return read_saved(Members(archive, saved_folder(archive)));
  Index index = program->kind.read(archive, program->folder);
  index.version = program->kind.version;
  return index;
}

}  // namespace tensorspan::pytorch
