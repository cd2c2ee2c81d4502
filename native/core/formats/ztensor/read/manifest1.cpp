// Versions 1.0, 1.1 and 1.2: a map of objects, each with named components.

#include "core/formats/ztensor/manifest.h"

namespace tensorspan::ztensor {
namespace {

void read_component(cbor::Reader& reader, Component& component) {
  reader.each_field("a component", [&](std::string_view key) {
    if (key == "dtype") {
      component.stored.dtype = reader.text("its dtype");
    } else if (key == "type") {
      component.stored.type = reader.text("its type");
    } else if (key == "offset") {
      component.offset = reader.uint("its offset");
    } else if (key == "length") {
      component.length = reader.uint("its length");
    } else if (key == "uncompressed_length") {
      component.decoded_length = reader.uint("its uncompressed length");
    } else if (key == "encoding") {
      component.encoding = reader.text("its encoding");
    } else if (key == "digest") {
      component.digest = reader.text("its digest");
    } else {
      return false;
    }
    return true;
  });
  if (component.encoding == "raw") component.encoding = {};
}

/// In 1.0 the dtype is the object's.
std::string_view implied_dtype(std::string_view role, std::string_view dtype) {
  if (role == "data" || role == "values") return dtype;
  return role == "indices" || role == "indptr" || role == "coords" ? "uint64" : "uint8";
}

Entry read_object(cbor::Reader& reader, const FilePtr& file, Version version) {
  Object object;
  std::string_view dtype;
  reader.each_field("its description", [&](std::string_view key) {
    if (key == "shape") {
      object.shape = read_shape(reader);
    } else if (key == "format") {
      object.layout = reader.text("its format");
    } else if (key == "attributes") {
      object.attributes = reader.attributes();
    } else if (key == "components") {
      reader.each_named("its components", [&](auto role) { read_component(reader, add_component(object, role)); });
    } else if (key == "dtype" && version == Version::V1_0) {
      dtype = reader.text("its dtype");
    } else {
      return false;
    }
    return true;
  });
  for (Component& component : object.components) {
    component.file = file;
    if (version == Version::V1_0) component.stored = {implied_dtype(component.role, dtype), {}};
  }
  return make_entry(std::move(object), version);
}

}  // namespace

Index read_version1(const FilePtr& file) {
  const bool is_closed = file->read(file->size() - kMagicSize, kMagicSize, "its end") == kMagic1;
  const Manifest manifest = Manifest::before_length(*file, sizeof(uint64_t) + (is_closed ? kMagicSize : 0));
  // What 1.2 added is optional, so one reader serves 1.1 as well.
  const Version version = is_closed ? Version::V1_2 : Version::V1_0;
  const std::string_view objects_key = is_closed ? "objects" : "tensors";
  cbor::Reader reader(manifest.bytes(), cbor::Reader::Rules::Lenient);
  Index index;
  index.version = name_of(version);
  bool has_objects = false;
  reader.each_field("its manifest", [&](std::string_view key) {
    if (key == "version") {
      if (reader.text("its version").starts_with("1.1") && is_closed) index.version = name_of(Version::V1_1);
    } else if (key == "attributes") {
      index.metadata = reader.attributes();
    } else if (key == objects_key) {
      has_objects = true;
      index.entries.reserve(reader.pairs_ahead(kSmallestObject));
      reader.each_named("its table of tensors", [&](std::string_view name) {
        on_object(*file, name, [&] {
          Entry& entry = index.entries.emplace_back(read_object(reader, file, version));
          entry.name = name;
          manifest.check_blobs(entry);
        });
      });
    } else {
      return false;
    }
    return true;
  });
  reader.expect_end();
  if (!has_objects) file->refuse("its manifest has no ", objects_key, ".");
  manifest.check_alone(*file, index.entries);
  check_distinct_names(*file, index.entries);
  // Blobs lie in the order in which they were added, and an empty one shares its offset with the next.
  sort_entries(index.entries,
               [](const Entry& entry) { return std::pair(entry.parts[0].offset, entry.parts[0].stored_size); });
  return index;
}

}  // namespace tensorspan::ztensor
