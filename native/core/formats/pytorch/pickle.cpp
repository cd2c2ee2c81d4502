#include "core/formats/pytorch/pickle.h"

#include <algorithm>
#include <bit>
#include <charconv>

#include "core/base/error.h"
#include "core/formats/pytorch/pickle_text.h"
#include "core/value/value.h"

namespace tensorspan::pytorch {
namespace {

using PickleKind = Pickle::Kind;
using Ref = Pickle::Ref;
using Node = Pickle::Node;

/// Also bounds the stack, the marks and the memo.
constexpr size_t kMaxNodes = size_t{1} << 24;
constexpr size_t kMaxGlobalSize = 512;
/// Just under the 4300 digits that Python converts to text.
constexpr size_t kMaxLongSize = 1780;
constexpr size_t kMaxLongDigits = 4300;
/// Reading an integer from its digits takes quadratic time. This bounds the sum of the squares of their lengths.
constexpr uint64_t kMaxDecimalWork = uint64_t{1} << 30;
constexpr int kHighestProtocol = 5;

constexpr std::pair<std::string_view, std::string_view> kRenamedBuiltins[] = {
    {"long", "int"}, {"unicode", "str"}, {"xrange", "range"}};

constexpr std::string_view kTypeTags[] = {"torch.jit._pickle.restore_type_tag", "torch.jit._pickle.build_tensorlist",
                                          "torch.jit._pickle.build_intlist", "torch.jit._pickle.build_doublelist",
                                          "torch.jit._pickle.build_boollist"};

/// As `pickletools` names them.
enum Opcode : uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kPop = '0',
  kPopMark = '1',
  kDup = '2',
  kBinBytes = 'B',
  kShortBinBytes = 'C',
  kFloat = 'F',
  kBinFloat = 'G',
  kInt = 'I',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kLong = 'L',
  kBinInt2 = 'M',
  kNone = 'N',
  kPersId = 'P',
  kBinPersId = 'Q',
  kReduce = 'R',
  kString = 'S',
  kBinString = 'T',
  kShortBinString = 'U',
  kUnicode = 'V',
  kBinUnicode = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kBuild = 'b',
  kGlobal = 'c',
  kDict = 'd',
  kAppends = 'e',
  kGet = 'g',
  kBinGet = 'h',
  kInst = 'i',
  kLongBinGet = 'j',
  kList = 'l',
  kObj = 'o',
  kPut = 'p',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kNewObj,
  kExt1,
  kExt2,
  kExt4,
  kTuple1,
  kTuple2,
  kTuple3,
  kNewTrue,
  kNewFalse,
  kLong1,
  kLong4,
  kShortBinUnicode,
  kBinUnicode8,
  kBinBytes8,
  kEmptySet,
  kAddItems,
  kFrozenSet,
  kNewObjEx,
  kStackGlobal,
  kMemoize,
  kFrame,
  kByteArray8,
};

struct CutOff {
  uint64_t needed;
};

class Machine {
 public:
  explicit Machine(std::string_view bytes) : bytes_(bytes) { pickle_.nodes.emplace_back(); }

  Pickle run() {
    while (pickle_.size == 0) {
      start_ = at_;
      step(static_cast<Opcode>(number(1)));
    }
    return std::move(pickle_);
  }

 private:
  template <typename... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(Code::Format, "at its byte ", start_, ", its pickle ", parts...);
  }

  void check_count(size_t count) const {
    if (count >= kMaxNodes) refuse("has over ", kMaxNodes, " values, which is the limit.");
  }

  std::string_view take(uint64_t size) {
    if (size > bytes_.size() - at_) throw CutOff{at_ + std::min(size, UINT64_MAX - at_)};
    at_ += size;
    return bytes_.substr(at_ - size, size);
  }

  static uint64_t little_endian(std::string_view bytes) {
    uint64_t result = 0;
    for (size_t at = bytes.size(); at-- > 0;) result = result << 8 | static_cast<uint8_t>(bytes[at]);
    return result;
  }
  uint64_t number(size_t width) { return little_endian(take(width)); }

  std::string_view line(size_t most = kMaxGlobalSize, const char* what = "a name") {
    const size_t length = bytes_.substr(at_, most).find('\n');
    if (length != std::string_view::npos) return take(length + 1).substr(0, length);
    if (bytes_.size() - at_ < most) throw CutOff{bytes_.size() + 1};
    refuse("has ", what, " of over ", most, " bytes.");
  }

  Node& node(Ref ref) { return pickle_.nodes[ref]; }
  Ref make(PickleKind kind, std::vector<Ref> children = {}, int64_t integer = 0, std::string_view text = {}) {
    check_count(pickle_.nodes.size());
    pickle_.nodes.push_back({kind, integer, text, std::move(children)});
    return static_cast<Ref>(pickle_.nodes.size() - 1);
  }

  void push(Ref ref) {
    check_count(stack_.size());
    stack_.push_back(ref);
  }
  void push_number(PickleKind kind, uint64_t bits) { push(make(kind, {}, static_cast<int64_t>(bits))); }
  void push_string(PickleKind kind, size_t width) { push(make(kind, {}, 0, take(number(width)))); }
  /// The node's integer tells such text from a string of Python 2, which may be any bytes.
  void push_unicode(size_t width) { push(make(PickleKind::Text, {}, 1, take(number(width)))); }

  size_t available() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }
  void require(size_t count) const {
    if (available() < count) refuse("takes more values than its stack has.");
  }
  Ref top() const {
    require(1);
    return stack_.back();
  }
  Ref pop() {
    const Ref ref = top();
    stack_.pop_back();
    return ref;
  }
  std::vector<Ref> pop(size_t count) {
    require(count);
    std::vector<Ref> refs(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return refs;
  }
  std::vector<Ref> pop_marked() {
    if (marks_.empty()) refuse("looks for a mark that it has not made.");
    std::vector<Ref> refs = pop(available());
    marks_.pop_back();
    return refs;
  }

  void push_long(std::string_view bytes) {
    if (bytes.size() > kMaxLongSize) refuse("has an integer of over ", kMaxLongSize, " bytes.");
    if (bytes.empty()) return push_number(PickleKind::Int, 0);
    const char sign = (bytes.back() & 0x80) != 0 ? '\xff' : '\0';
    while (bytes.size() > 8 && bytes.back() == sign && ((bytes[bytes.size() - 2] ^ sign) & 0x80) == 0) {
      bytes.remove_suffix(1);
    }
    if (bytes.size() > 8) return push(make(PickleKind::Long, {}, 0, bytes));
    const size_t spare = 64 - 8 * bytes.size();
    push(make(PickleKind::Int, {}, static_cast<int64_t>(little_endian(bytes) << spare) >> spare));
  }

  template <typename Number>
  Number parse(std::string_view digits) const {
    Number parsed = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), parsed);
    if (error != std::errc{} || end != digits.data() + digits.size()) refuse("has ", quote(digits), " as a number.");
    return parsed;
  }

  /// The protocols before 2 write a boolean and a long integer as text, and so does Python 2 an int of over 32 bits.
  void push_decimal() {
    constexpr size_t kMostDigitsOfInt = 18;
    std::string_view digits = line(kMaxLongDigits, "an integer");
    if (digits == "00" || digits == "01") return push_number(PickleKind::Bool, digits == "01");
    if (digits.ends_with('L')) digits.remove_suffix(1);
    if (digits.size() <= kMostDigitsOfInt) return push(make(PickleKind::Int, {}, parse<int64_t>(digits)));
    if ((decimal_work_ += digits.size() * digits.size()) > kMaxDecimalWork) refuse("has too many long integers.");
    const std::optional<std::string> bytes = integer_of_decimal(digits);
    if (!bytes) refuse("has ", quote(digits), " as a number.");
    push_long(pickle_.made_texts.emplace_back(*bytes));
  }

  void push_escaped(std::optional<std::string> (*unescape)(std::string_view)) {
    std::optional<std::string> text = unescape(line(kMaxPickleSize, "text"));
    if (!text) refuse("has text with a bad escape.");
    push(make(PickleKind::Text, {}, 0, pickle_.made_texts.emplace_back(std::move(*text))));
  }

  void push_global(std::string_view module, std::string_view name) {
    if (module.size() + name.size() > kMaxGlobalSize) refuse("has a name of over ", kMaxGlobalSize, " bytes.");
    // Unlike the rest of a pickle's text, these are copied.
    if ((name_bytes_ += module.size() + name.size()) > kMaxNodes) refuse("has over ", kMaxNodes, " bytes of names.");
    if (module == "copy_reg") module = "copyreg";
    if (module == "__builtin__") {
      module = "builtins";
      for (const auto& [old_name, new_name] : kRenamedBuiltins) name = name == old_name ? new_name : name;
    }
    const std::string& whole = pickle_.made_texts.emplace_back(std::string(module).append(".").append(name));
    if (module.empty() || name.empty() || !is_utf8(whole)) refuse("has ", quote(whole), " as the name of a class.");
    push(make(PickleKind::Global, {}, std::ssize(module), whole));
  }

  void push_object(Ref callable, Ref args, Ref kwargs, bool is_new) {
    // libtorch passes each list and dict through a function that only tells TorchScript its type.
    if (std::ranges::count(kTypeTags, pickle_.name_of(callable)) > 0 && node(args).is(PickleKind::Tuple) &&
        !node(args).children.empty())
      return push(node(args).children[0]);
    // TorchScript calls the class of an enum with the bare value.
    if (!node(args).is(PickleKind::Tuple) && pickle_.name_of(callable).starts_with("__torch__."))
      args = make(PickleKind::Tuple, {args});
    if (!node(args).is(PickleKind::Tuple)) refuse("makes a call whose arguments are not a tuple.");
    if (kwargs != Pickle::kAbsent && !node(kwargs).is(PickleKind::Dict))
      refuse("makes a call whose keywords are no dict.");
    push(make(PickleKind::Object, {callable, args, kwargs, Pickle::kAbsent, Pickle::kAbsent, Pickle::kAbsent}, is_new));
  }

  /// Python calls one of Python 2's old classes only if there are arguments.
  void push_instance(Ref type, Ref args) { push_object(type, args, Pickle::kAbsent, node(args).children.empty()); }

  /// Adds to the container on top of the stack, or to the one that an object there has for the purpose.
  void extend(PickleKind kind, const std::vector<Ref>& children) {
    Ref target = top();
    if (node(target).is(PickleKind::Object) && kind != PickleKind::Set) {
      Ref& field = node(target).children[kind == PickleKind::List ? Pickle::kItems : Pickle::kEntries];
      if (field == Pickle::kAbsent) field = make(kind);
      target = field;
    }
    if (!node(target).is(kind)) refuse("adds to a value that cannot take it.");
    if (kind == PickleKind::Dict && children.size() % 2 != 0) refuse("has a key without a value.");
    node(target).children.insert(node(target).children.end(), children.begin(), children.end());
  }

  void build() {
    const Ref state = pop();
    Node& object = node(top());
    if (!object.is(PickleKind::Object)) refuse("sets the state of a value that is no object.");
    if (object.children[Pickle::kState] != Pickle::kAbsent) refuse("sets the state of an object twice.");
    object.children[Pickle::kState] = state;
  }

  void put(uint64_t slot) {
    check_count(slot);
    if (slot >= memo_.size()) memo_.resize(slot + 1, Pickle::kAbsent);
    if (memo_[slot] == Pickle::kAbsent) ++memo_count_;
    memo_[slot] = top();
  }
  void get(uint64_t slot) {
    if (slot >= memo_.size() || memo_[slot] == Pickle::kAbsent) refuse("refers to a value that it has not made.");
    push(memo_[slot]);
  }

  void step(Opcode opcode) {
    switch (opcode) {
      case kProto:
        if (const uint64_t protocol = number(1); protocol > kHighestProtocol) {
          refuse("is of protocol ", protocol, ", and tensorspan reads 0 to ", kHighestProtocol, ".");
        }
        return;
      case kStop:
        pickle_.root = pop();
        pickle_.size = at_;
        return;
      case kFrame:
        return void(take(8));
      case kMark:
        check_count(marks_.size());
        return marks_.push_back(stack_.size());
      case kPop:
        return available() == 0 ? void(pop_marked()) : void(pop());
      case kPopMark:
        return void(pop_marked());
      case kDup:
        return push(top());
      case kMemoize:
        return put(memo_count_);
      case kBinPut:
      case kLongBinPut:
        return put(number(opcode == kBinPut ? 1 : 4));
      case kPut:
        return put(parse<uint64_t>(line()));
      case kGet:
        return get(parse<uint64_t>(line()));
      case kBinGet:
      case kLongBinGet:
        return get(number(opcode == kBinGet ? 1 : 4));

      case kNone:
        return push(0);
      case kNewTrue:
      case kNewFalse:
        return push_number(PickleKind::Bool, opcode == kNewTrue);
      case kBinInt1:
      case kBinInt2:
        return push_number(PickleKind::Int, number(opcode == kBinInt1 ? 1 : 2));
      case kBinInt:
        return push_long(take(4));
      case kLong1:
      case kLong4:
        return push_long(take(number(opcode == kLong1 ? 1 : 4)));
      case kInt:
      case kLong:
        return push_decimal();
      case kFloat:
        return push_number(PickleKind::Float, std::bit_cast<uint64_t>(parse<double>(line())));
      case kString:
        return push_escaped(unescape_string);
      case kUnicode:
        return push_escaped(unescape_unicode);
      case kBinFloat:
        return push_number(PickleKind::Float, __builtin_bswap64(number(8)));
      case kShortBinString:
        return push_string(PickleKind::Text, 1);
      case kBinString:
        return push_string(PickleKind::Text, 4);
      case kShortBinUnicode:
        return push_unicode(1);
      case kBinUnicode:
        return push_unicode(4);
      case kBinUnicode8:
        return push_unicode(8);
      case kShortBinBytes:
        return push_string(PickleKind::Bytes, 1);
      case kBinBytes:
        return push_string(PickleKind::Bytes, 4);
      case kBinBytes8:
      case kByteArray8:
        return push(make(PickleKind::Bytes, {}, opcode == kByteArray8, take(number(8))));

      case kEmptyTuple:
        return push(make(PickleKind::Tuple));
      case kTuple1:
      case kTuple2:
      case kTuple3:
        return push(make(PickleKind::Tuple, pop(static_cast<size_t>(opcode - kTuple1) + 1)));
      case kTuple:
        return push(make(PickleKind::Tuple, pop_marked()));
      case kEmptyList:
        return push(make(PickleKind::List));
      case kList:
        return push(make(PickleKind::List, pop_marked()));
      case kAppend:
      case kAppends:
        return extend(PickleKind::List, opcode == kAppend ? pop(1) : pop_marked());
      case kEmptyDict:
        return push(make(PickleKind::Dict));
      case kDict: {
        const std::vector<Ref> children = pop_marked();
        push(make(PickleKind::Dict));
        return extend(PickleKind::Dict, children);
      }
      case kSetItem:
      case kSetItems:
        return extend(PickleKind::Dict, opcode == kSetItem ? pop(2) : pop_marked());
      case kEmptySet:
        return push(make(PickleKind::Set));
      case kAddItems:
        return extend(PickleKind::Set, pop_marked());
      case kFrozenSet:
        return push(make(PickleKind::Set, pop_marked(), 1));

      case kGlobal: {
        const std::string_view module = line();
        return push_global(module, line());
      }
      case kStackGlobal: {
        const std::vector<Ref> halves = pop(2);
        if (!node(halves[0]).is(PickleKind::Text) || !node(halves[1]).is(PickleKind::Text))
          refuse("has a name that is not text.");
        return push_global(node(halves[0]).text, node(halves[1]).text);
      }
      case kReduce:
      case kNewObj:
      case kNewObjEx: {
        const Ref kwargs = opcode == kNewObjEx ? pop() : Pickle::kAbsent;
        const Ref args = pop();
        return push_object(pop(), args, kwargs, opcode != kReduce);
      }
      case kInst: {
        const Ref args = make(PickleKind::Tuple, pop_marked());
        const std::string_view module = line();
        push_global(module, line());
        return push_instance(pop(), args);
      }
      case kObj: {
        std::vector<Ref> children = pop_marked();
        if (children.empty()) refuse("makes an object of no class.");
        return push_instance(children[0], make(PickleKind::Tuple, {children.begin() + 1, children.end()}));
      }
      case kBuild:
        return build();
      case kBinPersId:
        return push(make(PickleKind::Persistent, pop(1)));
      case kPersId:
        refuse("is of protocol 0, which keeps only a description of each storage. PyTorch cannot load it either.");
      case kExt1:
      case kExt2:
      case kExt4:
        refuse("names a class by a code of copyreg, which only the program that saved it knows.");
    }
    refuse("has the opcode ", quote(bytes_.substr(start_, 1)),
           ", which torch.save does not write. The file may be damaged.");
  }

  std::string_view bytes_;
  size_t at_ = 0;
  /// Of the current opcode.
  size_t start_ = 0;
  Pickle pickle_;
  std::vector<Ref> stack_;
  std::vector<size_t> marks_;
  std::vector<Ref> memo_;
  size_t memo_count_ = 0;
  size_t name_bytes_ = 0;
  uint64_t decimal_work_ = 0;
};

/// Protocol 2 has no bytes, so Python writes the text that has a code point for each.
std::optional<std::string> to_latin1(std::string_view text) {
  std::string bytes;
  bytes.reserve(text.size());
  for (size_t at = 0; at < text.size(); ++at) {
    const auto lead = static_cast<uint8_t>(text[at]);
    const bool is_pair = lead >> 1 == 0x61 && at + 1 < text.size() && (text[at + 1] & 0xc0) == 0x80;
    if (lead >= 0x80 && !is_pair) return {};
    bytes += static_cast<char>(is_pair ? lead << 6 | (text[++at] & 0x3f) : lead);
  }
  return bytes;
}

}  // namespace

std::string_view Pickle::callee_of(Ref ref) const {
  return (*this)[ref].is(PickleKind::Object) ? name_of((*this)[ref].children[kCallable]) : "";
}

std::span<const Ref> Pickle::args_of(Ref ref) const {
  if (!(*this)[ref].is(PickleKind::Object)) return {};
  return (*this)[(*this)[ref].children[kArgs]].children;
}

std::optional<std::string> Pickle::bytes_of(Ref ref) const {
  const auto is_latin1 = [&](Ref name) { return (*this)[name].text == "latin1" || (*this)[name].text == "latin-1"; };
  if (callee_of(ref) == "builtins.bytearray" && args_of(ref).size() == 1) ref = args_of(ref)[0];
  if ((*this)[ref].is(PickleKind::Bytes)) return std::string((*this)[ref].text);
  const std::string_view callee = callee_of(ref);
  const std::span<const Ref> args = args_of(ref);
  if (args.empty() && (callee == "builtins.bytes" || callee == "builtins.bytearray")) return "";
  const bool encodes = callee == "_codecs.encode" || callee == "builtins.bytearray";
  if (!encodes || args.size() != 2 || !(*this)[args[0]].is(PickleKind::Text) || !is_latin1(args[1])) return {};
  std::optional<std::string> bytes = to_latin1((*this)[args[0]].text);
  if (!bytes) fail(Code::Format, "its pickle has bytes whose text is not Latin-1. The file may be damaged.");
  return bytes;
}

std::optional<Pickle> read_pickle(std::string_view bytes, uint64_t& needed) {
  try {
    return Machine(bytes).run();
  } catch (const CutOff& cut) {
    needed = cut.needed;
    return {};
  }
}

Pickle read_pickle(std::string_view bytes) {
  uint64_t needed = 0;
  std::optional<Pickle> pickle = read_pickle(bytes, needed);
  if (!pickle) fail(Code::Format, "its pickle has ", bytes.size(), " bytes, but needs ", needed, " or more.");
  return std::move(*pickle);
}

}  // namespace tensorspan::pytorch
