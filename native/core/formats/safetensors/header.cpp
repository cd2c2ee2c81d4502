#include <charconv>

#include "core/formats/safetensors/safetensors.h"
#include "core/value/json_events.h"

namespace tensorspan::safetensors {
namespace {

using Kind = Value::Kind;

/// Builds the header from JSON events, and refuses at the first that is out of place.
class Listener {
 public:
  explicit Listener(const File& file) : file_(file) {}

  void null() {
    if (place_ != Place::Root || key_ != kMetadataKey) pass_over("null");
  }
  void boolean(bool) { pass_over("a boolean"); }

  void number(std::string_view spelling) {
    if (place_ != Place::Numbers) return pass_over("a number");
    uint64_t number = 0;
    const auto [end, error] = std::from_chars(spelling.data(), spelling.data() + spelling.size(), number);
    if (error != std::errc{} || end != spelling.data() + spelling.size() || number > kMaxSize) {
      refuse("its ", key_, " has ", quote(spelling), ", which is not an integer from 0 to 2^53 - 1.");
    }
    if (numbers_.size() == kMaxRank) refuse("its ", key_, " has more than ", kMaxRank, " elements.");
    numbers_.push_back(static_cast<int64_t>(number));
  }

  void text(std::string_view text) {
    if (place_ == Place::Metadata) {
      header.metadata.emplace_back(key_, text);
    } else if (place_ == Place::Record && field_ == kDType) {
      record().type = find_type(&Type::code, text);
      if (!record().type) refuse("its dtype, ", quote(text), ", is unknown.");
    } else {
      pass_over("text");
    }
  }

  void key(std::string_view key) {
    if (place_ == Place::Unknown) return;
    key_ = key;
    if (place_ == Place::Root && key == kMetadataKey && std::exchange(has_metadata_, true)) {
      file_.refuse("its header has ", kMetadataKey, " twice.");
    }
    if (place_ != Place::Record) return;
    field_ = key == "dtype" ? kDType : key == "shape" ? kShape : key == "data_offsets" ? kOffsets : 0;
    if (fields_seen_ & field_) refuse("it has ", key, " twice.");
    fields_seen_ |= field_;
  }

  void open(Kind kind) {
    if (kind == Kind::Dict && place_ == Place::Outside) {
      place_ = Place::Root;
    } else if (kind == Kind::Dict && place_ == Place::Root && key_ == kMetadataKey) {
      place_ = Place::Metadata;
    } else if (kind == Kind::Dict && place_ == Place::Root) {
      header.records.emplace_back().name = key_;
      fields_seen_ = 0;
      place_ = Place::Record;
    } else if (kind == Kind::List && place_ == Place::Record && (field_ == kShape || field_ == kOffsets)) {
      numbers_.clear();
      place_ = Place::Numbers;
    } else {
      pass_over(describe(kind));
      place_ = Place::Unknown;
      ++unknown_depth_;
    }
  }

  void close() {
    if (place_ == Place::Unknown) {
      if (--unknown_depth_ == 0) place_ = Place::Record;
    } else if (place_ == Place::Numbers) {
      keep_numbers();
      place_ = Place::Record;
    } else {
      if (place_ == Place::Record && fields_seen_ != (kDType | kShape | kOffsets)) {
        refuse("it has no ", !(fields_seen_ & kDType)   ? "dtype."
                             : !(fields_seen_ & kShape) ? "shape."
                                                        : "data_offsets.");
      }
      place_ = place_ == Place::Root ? Place::Outside : Place::Root;
    }
  }

  Header header;

 private:
  /// `Unknown` is inside a field of a record that the format does not define.
  enum class Place { Outside, Root, Metadata, Record, Numbers, Unknown };
  static constexpr unsigned kDType = 1;
  static constexpr unsigned kShape = 2;
  static constexpr unsigned kOffsets = 4;

  Header::Record& record() { return header.records.back(); }

  template <typename... Parts>
  [[noreturn]] void refuse(const Parts&... parts) {
    file_.refuse_tensor(record().name, parts...);
  }

  void keep_numbers() {
    if (field_ == kShape) {
      record().shape = numbers_;
      return;
    }
    if (numbers_.size() != 2) refuse("its data_offsets, ", to_string(numbers_), ", are not a start and an end.");
    record().begin = static_cast<uint64_t>(numbers_[0]);
    record().end = static_cast<uint64_t>(numbers_[1]);
  }

  /// Returns only in an unknown field, where anything may be.
  void pass_over(const char* found) {
    switch (place_) {
      case Place::Outside:
        file_.refuse("its header is ", found, ", not a dict.");
      case Place::Root:
        if (key_ == kMetadataKey) file_.refuse("its metadata is ", found, ", not a dict.");
        file_.refuse_tensor(key_, "its entry is ", found, ", not a dict.");
      case Place::Metadata:
        file_.refuse("its metadata ", quote(key_), " is ", found, ", not text.");
      case Place::Numbers:
        refuse("its ", key_, " has ", found, " in place of an integer.");
      case Place::Record:
        if (field_ != 0) refuse("its ", key_, " is ", found, ", not ", field_ == kDType ? "text." : "a list.");
        break;
      case Place::Unknown:
        break;
    }
  }

  const File& file_;
  Place place_ = Place::Outside;
  std::string_view key_;
  unsigned field_ = 0;
  unsigned fields_seen_ = 0;
  size_t unknown_depth_ = 0;
  bool has_metadata_ = false;
  Dims numbers_;
};

}  // namespace

Header parse_header(std::string& json, const File& file) {
  Listener listener(file);
  read_json_events(json, "Cannot read " + file.path() + ": its header", listener);
  return std::move(listener.header);
}

}  // namespace tensorspan::safetensors
