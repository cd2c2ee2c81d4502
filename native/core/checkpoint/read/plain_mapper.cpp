#include "core/checkpoint/read/plain_mapper.h"

#include "core/checkpoint/read/part_reader.h"

namespace tensorspan {

std::optional<Tensor> PlainMapper::map(const Entry& entry) try {
  if (options_.raw != RawAccess::Map || options_.device != kHost || entry.parts.size() != 1) return {};
  if (!entry.refusal.empty() || entry.assemble || !entry.attributes.children.empty() || !entry.is_plain()) return {};
  const StoredPart& part = entry.parts[0];
  if (part.view || part.chunks || !part.file->is_local() || part.pieces || part.is_big_endian ||
      part.offset % info(part.dtype).item_size != 0)
    return {};
  if (options_.verify && (part.checksum || entry.verify)) return {};
  if (!checked_.contains(part.file.get())) {
    part.file->check_unchanged();
    checked_.insert(part.file.get());
  }
  return PartReader(part, options_, task_).finish();
} catch (const Error& error) {
  // `read_items` meets the same failure, and says where it was.
  if (error.code() == Code::Aborted) throw;
  return {};
}

}  // namespace tensorspan
