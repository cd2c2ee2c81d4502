#include "core/formats/mega/record.h"

#include <algorithm>
#include <tuple>

namespace tensorspan::mega {
namespace {

constexpr ElementType kElementTypes[] = {
    {"F32", "float32", DType::Float32},
    {"BF16", "bfloat16", DType::BFloat16},
    {"F16", "float16", DType::Float16},
    {"F64", "float64", DType::Float64},
    {"BOOL", "bool", DType::Bool},
    {"U8", "uint8", DType::UInt8},
    {"I8", "int8", DType::Int8},
    {"U16", "uint16", DType::UInt16},
    {"I16", "int16", DType::Int16},
    {"U32", "uint32", DType::UInt32},
    {"I32", "int32", DType::Int32},
    {"U64", "uint64", DType::UInt64},
    {"I64", "int64", DType::Int64},
    {"F8_E5M2", "float8_e5m2", DType::Float8E5M2},
    {"F8_E4M3", "float8_e4m3fn", DType::Float8E4M3FN},
    {"F8_E8M0", "float8_e8m0fnu", DType::Float8E8M0FNU},
    {"F4", "float4_e2m1fn", DType::UInt8},
};

/// Which of a record's optional fields are there.
enum Field : uint32_t {
  kStorage = 1,
  kStoredSize = 2,
  kFlags = 4,
  kCodec = 8,
  kShuffle = 16,
  kChecksum = 32,
  kAll = 63
};

/// Indexed by the file's checksum type.
constexpr Algorithm kAlgorithms[] = {Algorithm::None, Algorithm::Crc32, Algorithm::Sha256};

Checksum read_checksum(Cursor& cursor, uint32_t type, const Record& record) {
  if (type >= std::size(kAlgorithms))
    cursor.file().refuse_tensor(record.name, "its checksum type, ", type, ", is unknown.");
  Checksum checksum{kAlgorithms[type]};
  const std::string_view field = cursor.bytes(checksum.bytes.size());
  const size_t used = !checksum ? 0 : checksum.algorithm == Algorithm::Crc32 ? 4 : field.size();
  if (field.find_first_not_of('\0', used) != std::string_view::npos) {
    cursor.file().refuse_tensor(record.name, "its checksum field has more than ", used, " bytes set.");
  }
  std::memcpy(checksum.bytes.data(), field.data(), used);
  if (used == 4) std::reverse(checksum.bytes.begin(), checksum.bytes.begin() + 4);
  return checksum;
}

uint32_t checksum_type(const Checksum& checksum) {
  return static_cast<uint32_t>(std::ranges::find(kAlgorithms, checksum.algorithm) - kAlgorithms);
}

void put_digest(std::string& out, Checksum checksum) {
  if (checksum.algorithm == Algorithm::Crc32) std::reverse(checksum.bytes.begin(), checksum.bytes.begin() + 4);
  put(out, checksum.bytes);
}

uint32_t codec_of(const Range& range) { return range.flags & kCompressed ? kZstd : 0; }

/// `is_dense` is whether the range holds `range.size` bytes of the tensor, as opposed to playing no part.
void check_encoding(const File& file, const Record& record, const Range& range, uint32_t codec, bool is_dense) {
  const auto refuse = [&](const auto&... parts) { file.refuse_tensor(record.name, parts...); };
  if (range.flags > (kCompressed | kShuffled)) refuse("it has unknown flags, ", range.flags, ".");
  if (codec > kZstd) refuse("its codec, ", codec, ", is unknown.");
  if (codec != codec_of(range)) refuse("its codec, ", codec, ", does not go with its flags, ", range.flags, ".");
  if (!is_dense) return;
  if (codec == 0 && range.stored_size != range.size)
    refuse("it needs ", range.size, " bytes, but has ", range.stored_size, ".");
  if ((range.flags & kShuffled) && (record.shuffle == 0 || range.size % record.shuffle != 0)) {
    refuse("its ", range.size, " bytes cannot be shuffled by ", record.shuffle, ".");
  }
}

void read_shape_and_type(Cursor& cursor, Record& record) {
  const File& file = cursor.file();
  const uint32_t rank = cursor.u32();
  if (rank > kMaxRank) file.refuse_tensor(record.name, "it has ", rank, " dims, and the limit is ", kMaxRank, ".");
  record.shape.resize(rank);
  for (size_t dim = rank; dim-- > 0;) {
    const uint64_t length = cursor.u64();
    if (length > kMaxSize) file.refuse_tensor(record.name, "its dim of ", length, " is too large.");
    record.shape[dim] = static_cast<int64_t>(length);
  }
  const std::string_view code = cursor.str32();
  record.type = std::ranges::find(kElementTypes, code, &ElementType::code);
  if (record.type == std::end(kElementTypes))
    file.refuse_tensor(record.name, "its dtype, ", quote(code), ", is unknown.");
  try {
    record.range.size = record.type->byte_length(record.shape);
  } catch (const Error&) {
    file.refuse_tensor(record.name, "its shape, ", to_string(record.shape), ", is too large.");
  }
}

struct Chunk {
  uint32_t tensor_id;
  uint32_t id;
  uint64_t logical_offset;
  Range range;
};

Chunk read_chunk(Cursor& cursor, std::span<const Record> records) {
  const File& file = cursor.file();
  Chunk chunk{cursor.u32(), cursor.u32(), cursor.u64(), {}};
  if (chunk.tensor_id >= records.size())
    file.refuse("a chunk is of tensor ", chunk.tensor_id, ", of only ", records.size(), ".");
  const Record& record = records[chunk.tensor_id];
  if (!record.is_chunked())
    file.refuse_tensor(record.name, "it has a chunk, but is stored as ", quote(record.storage), ".");
  Range& range = chunk.range;
  range.size = cursor.u64();
  range.offset = cursor.u64();
  range.stored_size = cursor.u64();
  const uint32_t codec = cursor.u32();
  range.flags = cursor.u32();
  const uint32_t type = cursor.u32();
  if (cursor.u32() != 0) file.refuse_tensor(record.name, "its chunk ", chunk.id, " has a reserved field set.");
  range.checksum = read_checksum(cursor, type, record);
  if (range.size == 0 || range.stored_size == 0) file.refuse_tensor(record.name, "its chunk ", chunk.id, " is empty.");
  check_encoding(file, record, range, codec, true);
  return chunk;
}

}  // namespace

uint64_t ElementType::byte_length(const Dims& shape) const {
  const auto count = static_cast<uint64_t>(element_count(shape, dtype));
  return packed_bits(name) ? (count + 1) / 2 : count * info(dtype).item_size;
}

const ElementType* find_element_type(std::string_view name) {
  const ElementType* type = std::ranges::find(kElementTypes, name, &ElementType::name);
  return type == std::end(kElementTypes) ? nullptr : type;
}

Record read_record(Cursor& cursor) {
  const File& file = cursor.file();
  Record record;
  record.name = cursor.str32();
  if (!is_utf8(record.name)) file.refuse_tensor(record.name, "its name is not UTF-8.");
  const uint32_t fields = cursor.u32();
  if (fields > kAll) file.refuse_tensor(record.name, "its record has unknown fields, with mask ", fields, ".");
  read_shape_and_type(cursor, record);
  Range& range = record.range;
  range.offset = cursor.u64();
  if (fields & kStorage) record.storage = cursor.str32();
  if (record.storage.empty()) file.refuse_tensor(record.name, "its storage format is empty.");
  range.stored_size = fields & kStoredSize ? cursor.u64() : range.size;
  if (fields & kFlags) range.flags = cursor.u32();
  const uint32_t codec = fields & kCodec ? cursor.u32() : 0;
  if (fields & kShuffle) record.shuffle = cursor.u32();
  if (fields & kChecksum) range.checksum = read_checksum(cursor, cursor.u32(), record);
  check_encoding(file, record, range, codec, record.storage == kRawDense);
  return record;
}

void read_chunks(Cursor& cursor, uint64_t count, std::span<Record> records) {
  const File& file = cursor.file();
  cursor.check_count(count, kChunkRecordSize, "chunks");
  std::vector<Chunk> chunks;
  for (uint64_t at = 0; at < count; ++at) chunks.push_back(read_chunk(cursor, records));

  const auto by_id = [](const Chunk& chunk) { return std::pair(chunk.tensor_id, chunk.id); };
  std::ranges::sort(chunks, {}, by_id);
  if (const auto twice = std::ranges::adjacent_find(chunks, {}, by_id); twice != chunks.end()) {
    file.refuse_tensor(records[twice->tensor_id].name, "its chunk ", twice->id, " is there twice.");
  }

  std::ranges::sort(chunks, {}, [](const Chunk& chunk) { return std::pair(chunk.tensor_id, chunk.logical_offset); });
  auto next = chunks.begin();
  for (size_t id = 0; id < records.size(); ++id) {
    Record& record = records[id];
    if (!record.is_chunked()) continue;
    const uint64_t size = record.range.size;
    uint64_t covered = 0;
    for (; next != chunks.end() && next->tensor_id == id; ++next) {
      if (next->logical_offset != covered || next->range.size > size - covered) {
        file.refuse_tensor(record.name, "its chunks do not tile its ", size, " bytes, from byte ", covered, ".");
      }
      covered += next->range.size;
      record.chunks.push_back(next->range);
    }
    if (covered != size) file.refuse_tensor(record.name, "its chunks cover ", covered, " of its ", size, " bytes.");
  }
}

void write_record(const Record& record, std::string& out) {
  const Range& range = record.range;
  uint32_t fields = 0;
  if (record.is_chunked()) fields |= kStorage | kStoredSize;
  if (range.flags != 0) fields |= kFlags;
  if (range.flags & kCompressed) fields |= kStoredSize | kCodec;
  if (record.shuffle != 0) fields |= kShuffle;
  if (range.checksum) fields |= kChecksum;

  put_text<uint32_t>(out, record.name);
  put(out, fields);
  put(out, static_cast<uint32_t>(record.shape.size()));
  for (size_t dim = record.shape.size(); dim-- > 0;) put(out, record.shape[dim]);
  put_text<uint32_t>(out, record.type->code);
  put(out, range.offset);
  if (fields & kStorage) put_text<uint32_t>(out, record.storage);
  if (fields & kStoredSize) put(out, range.stored_size);
  if (fields & kFlags) put(out, range.flags);
  if (fields & kCodec) put(out, kZstd);
  if (fields & kShuffle) put(out, record.shuffle);
  if (fields & kChecksum) {
    put(out, checksum_type(range.checksum));
    put_digest(out, range.checksum);
  }
}

void write_chunks(const Record& record, uint32_t tensor_id, std::string& out) {
  uint32_t id = 0;
  uint64_t logical_offset = 0;
  for (const Range& chunk : record.chunks) {
    for (const uint32_t field : {tensor_id, id++}) put(out, field);
    for (const uint64_t field : {logical_offset, chunk.size, chunk.offset, chunk.stored_size}) put(out, field);
    for (const uint32_t field : {codec_of(chunk), chunk.flags, checksum_type(chunk.checksum), 0U}) put(out, field);
    put_digest(out, chunk.checksum);
    logical_offset += chunk.size;
  }
}

}  // namespace tensorspan::mega
