#include "core/formats/numpy/header.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <set>
#include <utility>

#include "core/base/error.h"
#include "core/base/round.h"
#include "core/value/value.h"

namespace tensorspan::numpy {
namespace {

constexpr uint32_t kMaxTextSize = 1 << 20;
constexpr size_t kLengthOffset = kMagic.size() + 2;

struct Type {
  std::string_view code;
  DType dtype;
};

constexpr Type kTypes[] = {
    {"b1", DType::Bool},      {"i1", DType::Int8},        {"i2", DType::Int16},   {"i4", DType::Int32},
    {"i8", DType::Int64},     {"u1", DType::UInt8},       {"u2", DType::UInt16},  {"u4", DType::UInt32},
    {"u8", DType::UInt64},    {"f2", DType::Float16},     {"f4", DType::Float32}, {"f8", DType::Float64},
    {"c8", DType::Complex64}, {"c16", DType::Complex128},
};

/// These are only read. ml_dtypes writes "c4", which NumPy cannot load, and other programs write NumPy's letters.
constexpr Type kOtherSpellings[] = {
    {"c4", DType::Complex32}, {"?", DType::Bool},      {"b", DType::Int8},       {"h", DType::Int16},
    {"i", DType::Int32},      {"q", DType::Int64},     {"B", DType::UInt8},      {"H", DType::UInt16},
    {"I", DType::UInt32},     {"Q", DType::UInt64},    {"e", DType::Float16},    {"f", DType::Float32},
    {"d", DType::Float64},    {"F", DType::Complex64}, {"D", DType::Complex128},
};

std::optional<DType> dtype_of_code(std::string_view code) {
  for (const auto types : {std::span<const Type>(kTypes), {kOtherSpellings}}) {
    if (const auto type = std::ranges::find(types, code, &Type::code); type != types.end()) return type->dtype;
  }
  const std::optional<DType> named = find_dtype(code);
  return named && has_descr(*named) ? named : std::nullopt;
}

struct Foreign {
  std::string_view prefix;
  std::string_view name;
  std::string_view verdict;
};

constexpr std::string_view kUntyped =
    "an array of untyped bytes. NumPy saves bfloat16, bcomplex32 and 8-bit floats that way, and the file does not say "
    "which type "
    "they had.";
constexpr std::string_view kLongDouble = "a long double array, whose encoding depends on the machine that saved it.";

/// The first whose prefix fits counts.
constexpr Foreign kForeign[] = {
    {"[", "structured", "a structured array. Save each field as an array of its own."},
    {"M8", "datetime64", "a datetime64 array. Save it as int64."},
    {"m8", "timedelta64", "a timedelta64 array. Save it as int64."},
    {"f12", "longdouble", kLongDouble},
    {"f16", "longdouble", kLongDouble},
    {"c24", "clongdouble", kLongDouble},
    {"c32", "clongdouble", kLongDouble},
    {"V", "void", kUntyped},
    {"f1", "void", kUntyped},
    {"", "unknown", "an array of a dtype that tensorspan does not know."},
};

/// Returns whether `code` is that of text, or of objects, which may be text.
bool set_text_type(Header& header, std::string_view code) {
  if (code.starts_with('O')) {
    header.foreign = "object";
    return true;
  }
  if (!code.starts_with('U') && !code.starts_with('S')) return false;
  const char* last = code.data() + code.size();
  const auto [end, error] = std::from_chars(code.data() + 1, last, header.width);
  // NumPy keeps the size of an element in an int.
  if (error != std::errc{} || end != last || header.width < 0 || header.width > INT32_MAX / (code[0] == 'U' ? 4 : 1)) {
    fail(Code::Format, "its dtype, ", quote(code), ", has no valid length.");
  }
  header.foreign = code[0] == 'U' ? "str" : "bytes";
  return true;
}

void set_type(Header& header, std::string_view descr) {
  std::string_view code = descr;
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  header.is_big_endian = descr.starts_with('>');
  header.dtype = dtype_of_code(code);
  if (header.dtype || set_text_type(header, code)) return;
  const Foreign* foreign =
      std::ranges::find_if(kForeign, [&](const Foreign& row) { return code.starts_with(row.prefix); });
  header.foreign = foreign->name;
  header.refusal = "with the dtype " + quote(descr) + ", it is " + std::string(foreign->verdict);
}

/// Reads the Python literal of a header: a dict of exactly three keys.
class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  void parse(Header& header) {
    std::set<std::string_view> missing{"descr", "fortran_order", "shape"};
    expect("{");
    sequence("}", [&] {
      const std::string_view key = text();
      if (missing.erase(key) == 0) fail(Code::Format, "its header has an unknown or repeated key, ", quote(key), ".");
      expect(":");
      if (key == "descr") set_type(header, descr());
      if (key == "fortran_order") header.is_fortran = boolean();
      if (key == "shape") header.shape = shape();
    });
    if (!missing.empty()) fail(Code::Format, "its header lacks ", quote(*missing.begin()), ".");
    skip_space();
    if (!rest_.empty()) refuse("its end");
  }

 private:
  [[noreturn]] void refuse(std::string_view wanted) const {
    fail(Code::Format, "its header is malformed: it needs ", wanted, " at ", quote(rest_.substr(0, 20)), ".");
  }

  void skip_space() { rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\r\n"))); }

  bool take(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) refuse(quote(token));
  }

  void sequence(std::string_view close, const std::function<void()>& item) {
    while (!take(close)) {
      item();
      if (!take(",")) return expect(close);
    }
  }

  bool is_at_quote() const { return rest_.starts_with('\'') || rest_.starts_with('"'); }

  /// Escapes stay as they are, since no key or supported dtype has one.
  std::string_view text() {
    // Python 2 marks Unicode text.
    take("u");
    if (!is_at_quote()) refuse("text");
    size_t end = 1;
    while (end < rest_.size() && rest_[end] != rest_[0]) end += rest_[end] == '\\' ? 2 : 1;
    if (end >= rest_.size()) refuse("a closing quote");
    return std::exchange(rest_, rest_.substr(end + 1)).substr(1, end - 1);
  }

  /// A list of fields comes back as it is written.
  std::string_view descr() {
    skip_space();
    if (!rest_.starts_with('[')) return text();
    const std::string_view start = rest_;
    size_t depth = 0;
    do {
      if (rest_.empty()) refuse("\"]\"");
      if (is_at_quote()) {
        text();
        continue;
      }
      if (rest_[0] == '[') ++depth;
      if (rest_[0] == ']') --depth;
      rest_.remove_prefix(1);
    } while (depth > 0);
    return start.substr(0, start.size() - rest_.size());
  }

  bool boolean() {
    if (take("True")) return true;
    if (!take("False")) refuse("True or False");
    return false;
  }

  Dims shape() {
    Dims dims;
    expect("(");
    sequence(")", [&] {
      int64_t dim = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), dim);
      if (error != std::errc{} || dim < 0 || dim > kMaxSize) refuse("a dim from 0 to 2^53 - 1");
      rest_.remove_prefix(static_cast<size_t>(end - rest_.data()));
      // Python 2 marks a long.
      take("L");
      if (dims.size() == kMaxRank) fail(Code::Format, "it has over ", kMaxRank, " dims.");
      dims.push_back(dim);
    });
    return dims;
  }

  std::string_view rest_;
};

size_t length_size(int version) { return version == 1 ? sizeof(uint16_t) : sizeof(uint32_t); }

}  // namespace

Header read_header(const std::function<std::string(uint64_t)>& read_start) {
  Header header;
  std::string& bytes = header.bytes = read_start(kUsualHeaderSize);
  const auto need = [&](size_t size) {
    if (bytes.size() < size) bytes = read_start(size);
    if (bytes.size() < size) fail(Code::Format, "it ends within its header. It may be cut off.");
  };
  need(kLengthOffset);
  if (!bytes.starts_with(kMagic)) fail(Code::Format, "it does not start as an .npy file does.");
  header.version = static_cast<unsigned char>(bytes[kMagic.size()]);
  const int minor = static_cast<unsigned char>(bytes[kMagic.size() + 1]);
  if (header.version < 1 || header.version > 3 || minor != 0) {
    fail(Code::Format, "its .npy version is ", header.version, ".", minor, ", and tensorspan reads 1.0, 2.0 and 3.0.");
  }
  const size_t start = kLengthOffset + length_size(header.version);
  need(start);
  uint32_t length = 0;
  std::memcpy(&length, bytes.data() + kLengthOffset, length_size(header.version));
  if (length > kMaxTextSize)
    fail(Code::Format, "its header has ", length, " bytes, and the limit is ", kMaxTextSize, ".");
  need(start + length);
  bytes.resize(start + length);
  Parser(std::string_view(bytes).substr(start)).parse(header);
  return header;
}

bool has_descr(DType dtype) { return std::ranges::find(kTypes, dtype, &Type::dtype) != std::end(kTypes); }

std::string descr_of(DType dtype) {
  return (info(dtype).item_size == 1 ? "|" : "<") + std::string(std::ranges::find(kTypes, dtype, &Type::dtype)->code);
}

std::string make_header(std::string_view descr, const Dims& shape, int version) {
  std::string text = "{'descr': '" + std::string(descr);
  const std::string dims = to_string(shape);
  text.append("', 'fortran_order': False, 'shape': (").append(dims, 1, dims.size() - 2);
  text += shape.size() == 1 ? ",), }" : "), }";

  const size_t start = kLengthOffset + length_size(version);
  const auto length = static_cast<uint32_t>(round_up(start + text.size() + 1, kAlignment) - start);
  text.resize(length, ' ');
  text.back() = '\n';
  std::string header = std::string(kMagic) + static_cast<char>(version) + '\0';
  return header.append(reinterpret_cast<const char*>(&length), length_size(version)).append(text);
}

}  // namespace tensorspan::numpy
