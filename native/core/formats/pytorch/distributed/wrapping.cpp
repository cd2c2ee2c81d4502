#include "core/formats/pytorch/distributed/wrapping.h"

#include "core/formats/pytorch/read/tensors.h"
#include "core/zip/front.h"

namespace tensorspan::pytorch::distributed {
namespace {

/// A saver that has turned checksums off writes 0 for each.
void check_pickle_crc(const zip::Front::Contents& pickle) {
  const Checksum found = checksum_of(Algorithm::Crc32, std::as_bytes(std::span(pickle.bytes)));
  if (pickle.crc == 0 || found == Checksum::from_integer(Algorithm::Crc32, pickle.crc)) return;
  fail(Code::Checksum, "its pickle does not match its crc32. The file is damaged.");
}

/// The call that makes the tensor, without any subclass around it.
Call tensor_call(const Pickle& pickle) {
  const Call call = call_at(pickle, pickle.root);
  if (call.callee.starts_with("torch._utils._rebuild_parameter") && !call.args.empty()) {
    return call_at(pickle, call.args[0]);
  }
  if (call.callee != "torch._tensor._rebuild_from_type_v2" || call.args.size() != 4) return call;
  return {pickle.name_of(call.args[0]), pickle[call.args[2]].children};
}

}  // namespace

std::optional<ChunkLayout> read_wrapping(std::string_view head, std::string_view dtype, const Dims& shape) {
  ChunkLayout layout;
  std::optional<zip::Front::Contents> pickled;
  zip::Front front(head);
  std::optional<zip::Front::Header> header;
  std::string_view name;
  while (true) {
    if (!(header = front.next_header())) return {};
    name = header->name.substr(header->name.find('/') + 1);
    if (name.starts_with("data/")) break;
    const std::optional<zip::Front::Contents> contents = front.contents_of(*header);
    if (!contents) return {};
    if (name == "data.pkl") pickled = contents;
    if (name == "byteorder") layout.is_big_endian = contents->bytes == "big";
  }
  if (!pickled) fail(Code::Format, "its archive does not start with a pickle.");
  check_pickle_crc(*pickled);

  const Pickle pickle = read_pickle(pickled->bytes);
  const Storages storages(pickle);
  std::optional<Found> found = find_tensor(pickle, storages, tensor_call(pickle));
  const Storages::Named* storage = storages.find(name.substr(name.find('/') + 1));
  if (!found || found->entry.layout != layout::kDense || storage == nullptr || storages.all().size() != 1) {
    fail(Code::Format, "its archive holds no dense tensor.");
  }
  Entry& entry = found->entry;
  if (entry.dtype != dtype || entry.shape != shape || !entry.parts[0].view) {
    fail(Code::Format, "its archive holds ", entry.dtype, to_string(entry.shape), ", but the metadata says ", dtype,
         to_string(shape), ".");
  }
  StoredView& view = *entry.parts[0].view;
  layout.start = header->offset;
  layout.size = storage->size;
  layout.first = view.offset;
  layout.strides = std::move(view.strides);
  if (!entry.is_plain()) {
    // A packed tensor is contiguous, and its part is flat.
    Dims bytes = shape;
    bytes.back() /= 2;
    layout.strides = contiguous_strides(bytes);
  }
  layout.assemble = std::move(entry.assemble);
  header->name = {};
  layout.read_tail = [header = *header, size = layout.size](std::string_view tail) {
    return zip::Front::crc_of(header, size, tail);
  };
  return layout;
}

}  // namespace tensorspan::pytorch::distributed
