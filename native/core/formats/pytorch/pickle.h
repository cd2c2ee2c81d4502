#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tensorspan::pytorch {

/// What a pickle describes, with nothing imported, called or built. Nodes refer to one another by position, so the
/// graph may have cycles, and destroying it does not recurse.
struct Pickle {
  using Ref = uint32_t;
  static constexpr Ref kAbsent = UINT32_MAX;

  enum class Kind : uint8_t {
    None,
    Bool,        ///< `integer`.
    Int,         ///< `integer`.
    Long,        ///< `text` is an integer outside int64, in little-endian two's complement.
    Float,       ///< `integer` has the bits.
    Text,        ///< `text`, which is not checked for being UTF-8. Python 2's strings are this too.
    Bytes,       ///< `text`. `integer` is 1 for a bytearray.
    List,        ///< `children`.
    Tuple,       ///< `children`.
    Set,         ///< `children`. `integer` is 1 for a frozenset.
    Dict,        ///< `children` has keys and values in turn. A key may repeat.
    Global,      ///< `text` is "module.name", in UTF-8 and with Python 3's names for the builtins. `integer` is the
                 ///< length of the module's name.
    Object,      ///< A call. `children` has each `Field`, or `kAbsent`. `integer` is 1 for a call of `__new__`.
    Persistent,  ///< `children[0]` is the id.
  };
  /// An object always has a callable and args. The args are a tuple, the items a list, and the kwargs and entries
  /// dicts.
  enum Field : size_t { kCallable, kArgs, kKwargs, kState, kItems, kEntries };

  struct Node {
    Kind kind = Kind::None;
    int64_t integer = 0;
    std::string_view text;
    std::vector<Ref> children;

    bool is(Kind wanted) const { return kind == wanted; }
  };

  Pickle() = default;
  Pickle(Pickle&&) = default;

  /// `kAbsent` gives None.
  const Node& operator[](Ref ref) const { return nodes[ref == kAbsent ? 0 : ref]; }
  /// The name of a global, or empty for any other node.
  std::string_view name_of(Ref ref) const { return (*this)[ref].is(Kind::Global) ? (*this)[ref].text : ""; }
  /// The name of what an object calls, and the arguments. Each is empty for any other node.
  std::string_view callee_of(Ref ref) const;
  std::span<const Ref> args_of(Ref ref) const;
  /// The contents of bytes in any of the forms that the protocols give them, but for Python 2's.
  std::optional<std::string> bytes_of(Ref ref) const;

  /// The first node is None.
  std::deque<Node> nodes;
  /// The text of the nodes that is not in the pickle as it stands.
  std::deque<std::string> made_texts;
  Ref root = 0;
  /// How many bytes the pickle took.
  size_t size = 0;
};

inline constexpr uint64_t kMaxPickleSize = uint64_t{1} << 30;

/// Reads the pickle that `bytes` starts with, in time and memory that are linear in its size. The result refers to
/// `bytes`. If they end before it does, it returns nothing, with the least size that they need in `needed`. Throws
/// `Code::Format`, with a message fragment.
std::optional<Pickle> read_pickle(std::string_view bytes, uint64_t& needed);

/// Reads the pickle that `bytes` starts with, and throws if they end before it does.
Pickle read_pickle(std::string_view bytes);

}  // namespace tensorspan::pytorch
