// Version 2: a hashed manifest in deterministic CBOR, whose blobs may lie in other files.

#include "core/formats/ztensor/container.h"

namespace tensorspan::ztensor {
namespace {

/// The root or a shard, and the ranges of it that are in use.
class Space {
 public:
  Space(FilePtr file, uint64_t size) : file_(std::move(file)), end_(size - Footer::kSize) {}

  /// Null for a shard that is missing.
  const FilePtr& file() const { return file_; }

  /// `owner` is a tensor's name, or empty for the manifest.
  void claim(uint64_t offset, uint64_t size, std::string_view owner) {
    const char* what = owner.empty() ? "its manifest" : "its data";
    if (offset == 0 || offset % kPage != 0) {
      fail(Code::Format, what, " starts at byte ", offset, ", which is not a positive multiple of ", kPage, ".");
    }
    if (offset > end_ || size > end_ - offset) {
      fail(Code::Format, what, " takes ", size, " bytes from byte ", offset, ", but the footer is at ", end_, ".");
    }
    if (size > 0) ranges_.push_back({offset, size, owner});
  }

  /// Two ranges must be equal or apart.
  void check_overlap(const File& root) {
    std::ranges::sort(ranges_, {}, [](const Range& range) { return std::pair(range.offset, range.size); });
    for (size_t at = 1; at < ranges_.size(); ++at) {
      const Range& a = ranges_[at - 1];
      const Range& b = ranges_[at];
      if (a.offset + a.size <= b.offset || (a.offset == b.offset && a.size == b.size)) continue;
      root.refuse(a.subject(), " and ", b.subject(), " overlap at byte ", b.offset, ".");
    }
  }

 private:
  struct Range {
    uint64_t offset;
    uint64_t size;
    std::string_view owner;
    std::string subject() const { return owner.empty() ? "its manifest" : quote(owner); }
  };

  FilePtr file_;
  uint64_t end_;
  std::vector<Range> ranges_;
};

class Parser {
 public:
  Parser(const FilePtr& file, const Manifest& manifest, Space local)
      : file_(file), reader_(manifest.bytes(), cbor::Reader::Rules::Deterministic), local_(std::move(local)) {}

  Index parse() {
    bool has_objects = false;
    // The order of keys puts the shards before the objects that refer to them.
    reader_.each_field("its manifest", [&](std::string_view key) {
      if (key == "shards") {
        for (const auto& [name, shard] : read_shards(reader_)) {
          shards_.try_emplace(name, open_shard(*file_, name, shard, index_), shard.size);
        }
      } else if (key == "objects") {
        has_objects = true;
        index_.entries.reserve(reader_.pairs_ahead(kSmallestObject));
        reader_.each_named("its table of tensors",
                           [&](std::string_view name) { on_object(*file_, name, [&] { read_object(name); }); });
      } else if (key == "attributes") {
        index_.metadata = read_attributes();
      } else {
        return false;
      }
      return true;
    });
    reader_.expect_end();
    if (!has_objects) file_->refuse("its manifest has no objects.");
    local_.check_overlap(*file_);
    for (auto& [name, space] : shards_) space.check_overlap(*file_);
    sort_entries(index_.entries, [](const Entry& entry) { return std::string_view(entry.name); });
    index_.version = std::string(name_of(Version::V2));
    return std::move(index_);
  }

 private:
  Value read_attributes() {
    Value attributes = reader_.attributes();
    for (size_t at = 0; at < attributes.children.size(); at += 2) {
      check_name(attributes.children[at].text, "an attribute's name");
    }
    return attributes;
  }

  void read_object(std::string_view name) {
    check_name(name, "its name");
    Object object;
    std::string refusal;
    reader_.each_field("its description", [&](std::string_view key) {
      if (key == "parts") {
        reader_.each_named("its parts", [&](auto role) { read_part(name, add_component(object, role), refusal); });
      } else if (key == "shape") {
        object.shape = read_shape(reader_);
      } else if (key == "layout") {
        object.layout = reader_.text("its layout");
      } else if (key == "attributes") {
        object.attributes = read_attributes();
      } else {
        return false;
      }
      return true;
    });
    Entry& entry = index_.entries.emplace_back(make_entry(std::move(object), Version::V2));
    entry.name = name;
    if (refusal.empty()) return;
    entry.refusal = std::move(refusal);
    entry.refusal_code = Code::Format;
  }

  void read_blob(Component& part) {
    size_t count = 0;
    reader_.each_item("its blob", [&] { (count++ == 0 ? part.offset : part.length) = reader_.uint("its blob"); });
    if (count != 2) fail(Code::Format, "its blob has ", count, " numbers, not an offset and a length.");
  }

  /// An empty text would pass for an absent one.
  std::string_view read_word(std::string_view what) {
    const std::string_view word = reader_.text(what);
    if (word.empty()) fail(Code::Format, what, " is empty.");
    return word;
  }

  void read_part(std::string_view owner, Component& part, std::string& refusal) {
    check_name(part.role, "a part's name");
    std::string_view shard;
    reader_.each_field("a part", [&](std::string_view key) {
      if (key == "blob") {
        read_blob(part);
      } else if (key == "dtype") {
        part.stored.dtype = read_word("its dtype");
      } else if (key == "digest") {
        part.digest = read_word("its digest");
      } else if (key == "type") {
        part.stored.type = read_word("its type");
      } else if (key == "shard") {
        shard = read_word("its shard");
      } else if (key == "encoding") {
        part.encoding = read_word("its encoding");
      } else if (key == "decoded_length") {
        part.decoded_length = reader_.uint("its decoded length");
      } else {
        return false;
      }
      return true;
    });
    if (!part.offset) fail(Code::Format, "its ", quote(part.role), " has no blob.");
    if (part.encoding.empty() == part.decoded_length.has_value()) {
      fail(Code::Format, "its ", quote(part.role), " must have both an encoding and a decoded length, or neither.");
    }
    const auto found = shards_.find(shard);
    if (!shard.empty() && found == shards_.end()) fail(Code::Format, "its shard ", quote(shard), " is not listed.");
    Space& space = shard.empty() ? local_ : found->second;
    space.claim(*part.offset, *part.length, owner);
    part.file = space.file();
    if (!part.file) refusal = "its shard " + shard_path(file_->path(), shard) + " is missing.";
  }

  const FilePtr& file_;
  cbor::Reader reader_;
  Space local_;
  std::map<std::string_view, Space> shards_;
  Index index_;
};

}  // namespace

Index read_version2(const FilePtr& file) {
  const Footer footer = Footer::read(*file);
  if (footer.length == 0) file->refuse("it is a zTensor data shard, which has no manifest. Open its root file.");
  if (const uint64_t room = file->size() - Footer::kSize;
      footer.offset < room && footer.length < room - footer.offset) {
    refuse_if_last_in_row(*file, room - footer.offset - footer.length);
  }
  Space local(file, file->size());
  local.claim(footer.offset, footer.length, {});
  const Manifest manifest(*file, footer.offset, footer.length);
  const Checksum found = checksum_of(Algorithm::Xxh3, std::as_bytes(std::span(manifest.bytes())));
  if (const Checksum stored = Checksum::from_integer(Algorithm::Xxh3, footer.hash); found != stored) {
    fail(Code::Checksum, "Cannot read ", file->path(), ": its manifest's xxh3 is ", found.hex(),
         ", but its footer says ", stored.hex(), ". The file is damaged.");
  }
  return Parser(file, manifest, std::move(local)).parse();
}

}  // namespace tensorspan::ztensor
