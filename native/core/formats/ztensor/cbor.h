#pragma once

#include <deque>
#include <string>
#include <string_view>

#include "core/base/error.h"
#include "core/value/value.h"

/// CBOR (RFC 8949) as manifests use it. Version 2 makes readers enforce one encoding of each value, down to the order
/// of keys and the width of floats, which general libraries do not report.
namespace tensorspan::ztensor::cbor {

enum class Major : uint8_t { Unsigned, Negative, Bytes, Text, Array, Map, Tag, Simple };

/// The deepest nesting that version 2 allows, where the root is at depth 0.
inline constexpr size_t kMaxStrictDepth = 32;

/// Walks a manifest in place, building values only where asked. Throws `Code::Format` with a message fragment. Each
/// `what` is a subject, such as "its shape".
class Reader {
 public:
  enum class Rules { Lenient, Deterministic };
  Reader(std::string_view bytes, Rules rules) : bytes_(bytes), is_strict_(rules == Rules::Deterministic) {}

  uint64_t uint(std::string_view what);
  /// The text lives as long as the reader and its bytes.
  std::string_view text(std::string_view what);
  Value value();
  /// Reads a dict with text keys.
  Value attributes();
  /// How many pairs the map that comes next claims, up to as many as could be there with `least_size` bytes each.
  size_t pairs_ahead(size_t least_size);
  void skip();
  void expect_end() const;

  /// Walks an array. `visit()` must consume one element.
  template <typename Visit>
  void each_item(std::string_view what, Visit&& visit) {
    for (Level level = enter(Major::Array, what); next(level);) visit();
  }

  /// `visit(key)` must consume the value. The keys must be text.
  template <typename Visit>
  void each_named(std::string_view what, Visit&& visit) {
    each_key(what, [&](Level& level) { visit(text_key(level)); });
  }

  /// Walks a map of fields. `visit` returns false for a key that it does not know, whose value is then skipped.
  template <typename Visit>
  void each_field(std::string_view what, Visit&& visit) {
    each_key(what, [&](Level& level) {
      if (peek() != Major::Text) return skip_pair(level);
      const std::string_view key = text_key(level);
      if (!take_lenient_null() && !visit(key)) skip();
    });
  }

 private:
  struct Head {
    Major major;
    uint8_t info;
    uint64_t argument;
    bool is_indefinite() const { return info == 31; }
  };
  struct Level {
    uint64_t left;
    bool is_indefinite;
    std::string_view last_key;
  };

  template <typename Visit>
  void each_key(std::string_view what, Visit&& visit) {
    for (Level level = enter(Major::Map, what); next(level);) visit(level);
  }

  template <typename... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(Code::Format, "its manifest has ", parts..., ", near byte ", at_, " of ", bytes_.size(), ".");
  }

  Major peek() const;
  std::string_view take(uint64_t size);
  bool take_byte(uint8_t byte);
  /// Writers before version 2 may give an unused field as null.
  bool take_lenient_null();
  Head head();
  Head expect(Major major, std::string_view what);
  std::string_view string(const Head& head);
  Level enter(Major major, std::string_view what);
  bool next(Level& level);
  void check_key_order(Level& level, size_t start) const;
  std::string_view text_key(Level& level);
  void skip_pair(Level& level);
  Value simple(const Head& head, size_t start) const;
  Value tagged(uint64_t tag);
  Value dict();

  std::string_view bytes_;
  bool is_strict_;
  size_t at_ = 0;
  size_t depth_ = 0;
  size_t value_count_ = 0;
  /// The strings that came in several chunks, joined.
  std::deque<std::string> joined_;
};

/// Writes the deterministic encoding, which every version reads.
class Writer {
 public:
  Writer& head(Major major, uint64_t argument);
  Writer& uint(uint64_t number) { return head(Major::Unsigned, number); }
  Writer& array(uint64_t count) { return head(Major::Array, count); }
  Writer& map(uint64_t count) { return head(Major::Map, count); }
  Writer& text(std::string_view text) { return head(Major::Text, text.size()).raw(text); }
  Writer& real(double number);
  /// The value must pass `can_hold`. With `sorts_keys` maps get version 2's order; without, they keep their own.
  Writer& value(const Value& value, bool sorts_keys);
  Writer& raw(std::string_view encoded);

  std::string bytes;
};

/// Whether a value that lies at `depth` comes back as it is.
bool can_hold(const Value& value, size_t depth);

/// The order of text keys in a deterministic map.
inline bool key_less(std::string_view a, std::string_view b) {
  return a.size() != b.size() ? a.size() < b.size() : a < b;
}

}  // namespace tensorspan::ztensor::cbor
