#include "core/formats/pytorch/distributed/metadata.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/formats/pytorch/read/tensors.h"

namespace tensorspan::pytorch::distributed {
namespace {

using Ref = Pickle::Ref;
using From = Pickle::Kind;

/// A pickle may refer to one list or text many times. What the metadata takes in memory, with each reference counted,
/// may be a base and so much for each byte of the file.
constexpr uint64_t kBaseListingBudget = uint64_t{32} << 20;
constexpr uint64_t kListingBudgetPerByte = 32;
/// None of PyTorch's classes here has nearly so many fields.
constexpr size_t kMostFields = 32;

/// What a chunk is looked up by: its tensor's name and its offsets.
std::string key_of(std::string_view name, const Dims& offsets) {
  std::string key(1, static_cast<char>(offsets.size()));
  key.append(reinterpret_cast<const char*>(offsets.data()), offsets.size() * sizeof(int64_t));
  return key.append(name);
}

bool stays_in_folder(std::string_view name) {
  const auto is_odd = [](unsigned char byte) { return byte < 0x20 || byte == '\\'; };
  return !name.empty() && !name.starts_with('/') && name.find(":/") == name.npos &&
         std::ranges::none_of(name, is_odd) &&
         std::string("/").append(name).append("/").find("/../") == std::string::npos;
}

class MetadataParser {
 public:
  explicit MetadataParser(const Pickle& pickle)
      : pickle_(pickle), budget_(kBaseListingBudget + kListingBudgetPerByte * pickle.size) {}

  Metadata run() {
    const Ref root = pickle_.root;
    const std::span<const Ref> leaves = pairs_of(field(root, "state_dict_metadata"), "its list of tensors");
    if (pickle_[field(root, "storage_data")].is(From::None)) {
      fail(Code::Format,
           "it does not say where its data lies. It may be from PyTorch 1.12, or a custom StorageWriter.");
    }
    read_places(pairs_of(field(root, "storage_data"), "its list of places"));
    // A custom planner may keep anything here.
    if (const Pickle::Node& paths = pickle_[field(root, "planner_data")]; paths.is(From::Dict)) {
      for (size_t at = 0; at < paths.children.size(); at += 2) {
        charge(pickle_[paths.children[at]].text.size());
        paths_.emplace(pickle_[paths.children[at]].text, paths.children[at + 1]);
      }
    }
    Metadata metadata;
    if (const Ref version = field(root, "version"); pickle_[version].is(From::Text))
      metadata.version = text_of(version, "its version");
    std::unordered_set<std::string_view> names;
    for (size_t at = 0; at < leaves.size(); at += 2) {
      const std::string_view name = text_of(leaves[at], "a tensor's name");
      if (!names.insert(name).second) fail(Code::Format, "it lists ", quote(name), " twice.");
      try {
        metadata.leaves.push_back(read_leaf(name, leaves[at + 1]));
      } catch (const Error& error) {
        fail(Code::Format, "in its description of ", quote(name), ", ", error.what());
      }
    }
    return metadata;
  }

 private:
  void charge(uint64_t bytes) {
    if ((spent_ += bytes) <= budget_) return;
    fail(Code::Format, "its pickle of ", pickle_.size, " bytes expands to over ", budget_, ", which is the limit.");
  }

  /// The classes have moved between modules, so only their own names count.
  std::string_view class_of(Ref object) const {
    const std::string_view name = pickle_.callee_of(object);
    return name.substr(name.rfind('.') + 1);
  }

  const Pickle::Node& state_of(Ref object) const {
    return pickle_[pickle_[object].is(From::Object) ? pickle_[object].children[Pickle::kState] : Pickle::kAbsent];
  }

  /// An attribute of a dataclass, or `kAbsent`.
  Ref field(Ref object, std::string_view name) const {
    const Pickle::Node* state = &state_of(object);
    // A class with slots has a pair of dicts.
    if (state->is(From::Tuple) && state->children.size() == 2) state = &pickle_[state->children[1]];
    for (size_t at = 0; state->is(From::Dict) && at < std::min(state->children.size(), 2 * kMostFields); at += 2) {
      if (pickle_[state->children[at]].text == name) return state->children[at + 1];
    }
    return Pickle::kAbsent;
  }

  std::span<const Ref> pairs_of(Ref ref, const char* what) const {
    if (pickle_.callee_of(ref).starts_with("collections.")) {
      return pickle_[pickle_[ref].children[Pickle::kEntries]].children;
    }
    if (!pickle_[ref].is(From::Dict)) fail(Code::Format, what, " is no dict.");
    return pickle_[ref].children;
  }

  std::span<const Ref> items_of(Ref ref, const char* what) {
    if (!pickle_[ref].is(From::List) && !pickle_[ref].is(From::Tuple)) fail(Code::Format, what, " is no list.");
    charge(pickle_[ref].children.size() * sizeof(Value));
    return pickle_[ref].children;
  }

  std::string_view text_of(Ref ref, const char* what) {
    const Pickle::Node& node = pickle_[ref];
    charge(node.text.size());
    if (!node.is(From::Text) || !is_utf8(node.text)) fail(Code::Format, what, " is not text.");
    return node.text;
  }

  uint64_t count_of(Ref ref, const char* what) const {
    const Pickle::Node& node = pickle_[ref];
    if (!node.is(From::Int) || node.integer < 0 || node.integer > kMaxSize) {
      fail(Code::Format, what, " is not an integer from 0 to 2^53.");
    }
    return static_cast<uint64_t>(node.integer);
  }

  Dims dims_at(Ref ref, const char* what) {
    std::optional<Dims> dims = dims_of(pickle_, ref);
    if (!dims) fail(Code::Format, what, " is not a list of at most ", kMaxRank, " integers.");
    charge(dims->size() * sizeof(int64_t));
    return std::move(*dims);
  }

  void read_places(std::span<const Ref> pairs) {
    places_.reserve(pairs.size() / 2);
    for (size_t at = 0; at < pairs.size(); at += 2) {
      const Ref offset = field(pairs[at], "offset");
      const Dims offsets = pickle_[offset].is(From::None) ? Dims{} : dims_at(offset, "a chunk's position");
      places_[key_of(text_of(field(pairs[at], "fqn"), "a chunk's name"), offsets)] = pairs[at + 1];
    }
  }

  std::optional<Place> place_of(std::string_view name, const Dims& offsets) {
    charge(sizeof(Place) + name.size());
    const auto found = places_.find(key_of(name, offsets));
    if (found == places_.end()) return {};
    const Ref ref = found->second;
    Place place{std::string(text_of(field(ref, "relative_path"), "the name of a data file")),
                count_of(field(ref, "offset"), "an offset in a data file"),
                count_of(field(ref, "length"), "a length in a data file")};
    if (!stays_in_folder(place.file)) {
      fail(Code::Format, "the data file ", quote(place.file), " is outside the checkpoint's folder.");
    }
    const Ref transforms = field(ref, "transform_descriptors");
    if (pickle_[transforms].is(From::None)) return place;
    for (const Ref transform : items_of(transforms, "its list of extensions")) {
      const std::string_view extension = text_of(transform, "an extension");
      if (place.is_zstd || (extension != "stream.zstd/1" && !extension.starts_with("stream.zstd/1."))) {
        fail(Code::Format, "the data went through the extension ", quote(extension),
             ", and tensorspan undoes only one of \"stream.zstd/1\".");
      }
      place.is_zstd = true;
    }
    return place;
  }

  std::vector<Value> path_of(std::string_view name) {
    const auto found = paths_.find(name);
    if (found == paths_.end()) return {Value::from_text(std::string(name))};
    std::vector<Value> path;
    for (const Ref step : items_of(found->second, "its path")) {
      path.push_back(pickle_[step].is(From::Int) && !path.empty()
                         ? Value::from_uint(count_of(step, "a position in its path"))
                         : Value::from_text(std::string(text_of(step, "a key in its path"))));
    }
    if (path.empty() || path.size() >= kMaxValueDepth) {
      fail(Code::Format, "its path does not have from 1 to ", kMaxValueDepth - 1, " steps.");
    }
    return path;
  }

  Leaf read_leaf(std::string_view name, Ref ref) {
    Leaf leaf;
    leaf.name = name;
    leaf.path = path_of(name);
    if (class_of(ref) == "BytesStorageMetadata") {
      leaf.places.push_back(place_of(name, {}));
      return leaf;
    }
    if (class_of(ref) != "TensorStorageMetadata") {
      fail(Code::Format, "it has the unknown class ", quote(pickle_.callee_of(ref)), ".");
    }
    leaf.is_tensor = true;
    const Ref properties = field(ref, "properties");
    const Pickle::Node& state = state_of(properties);
    const bool is_packed = state.is(From::Tuple) && state.children.size() > 2;
    const std::string_view dtype = pickle_.name_of(is_packed ? state.children[0] : field(properties, "dtype"));
    if (!dtype.starts_with("torch.")) fail(Code::Format, "it has no dtype.");
    leaf.dtype = dtype.substr(dtype.find('.') + 1);
    leaf.shape = dims_at(field(ref, "size"), "its shape");
    for (const Ref chunk : items_of(field(ref, "chunks"), "its list of chunks")) {
      Box box{dims_at(field(chunk, "offsets"), "a chunk's position"),
              dims_at(field(chunk, "sizes"), "a chunk's shape")};
      // An empty shard may be said to lie anywhere, even where another does.
      if (std::ranges::count(box.sizes, 0) > 0) continue;
      leaf.places.push_back(place_of(name, box.offsets));
      leaf.boxes.push_back(std::move(box));
    }
    return leaf;
  }

  const Pickle& pickle_;
  const uint64_t budget_;
  uint64_t spent_ = 0;
  std::unordered_map<std::string, Ref> places_;
  std::unordered_map<std::string_view, Ref> paths_;
};

}  // namespace

Metadata read_metadata(const File& file) {
  if (file.size() > kMaxPickleSize)
    file.refuse("it has ", file.size(), " bytes, and the limit is ", kMaxPickleSize, ".");
  const std::string bytes = file.read(0, file.size(), "its pickle");
  try {
    uint64_t needed = 0;
    const std::optional<Pickle> pickle = read_pickle(bytes, needed);
    if (!pickle) fail(Code::Format, "its pickle ends early. It may be cut off; try downloading it again.");
    return MetadataParser(*pickle).run();
  } catch (const Error& error) {
    file.refuse(error.what());
  }
}

}  // namespace tensorspan::pytorch::distributed
