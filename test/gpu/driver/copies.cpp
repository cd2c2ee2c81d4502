// Copies check their arguments at once, and touch memory only when they run.
#include <cstring>

#include "memory.h"

namespace driver {
namespace {

/// Converts between the host's bytes and the device's, in either direction.
void transcode(uint8_t* __restrict to, const uint8_t* __restrict from, size_t size, Range host) {
  if (size && !is_mapped(host)) return report("host memory was unmapped while a copy was pending");
  for (size_t i = 0; i < size; ++i) to[i] = from[i] ^ kPoison;
}

void copy_on_device(Range target, int target_device, Range source, int source_device, Handle stream) {
  uint8_t* to = device_bytes(target, target_device, kReadWrite);
  const uint8_t* from = device_bytes(source, source_device, kRead);
  require(!target.overlaps(source), "the ranges overlap");
  enqueue(stream, {.reads = source, .writes = target, .run = [=] { std::memmove(to, from, source.size); }});
  count("deviceCopyBytes", source.size);
}

}  // namespace

EXPORT cuMemcpyHtoDAsync_v2(Address target, const uint8_t* from, size_t size, Handle stream) {
  return call(__func__, Needs::Context, [&] {
    const Range host{reinterpret_cast<Address>(from), size};
    uint8_t* to = device_bytes({target, size}, current_device(), kReadWrite);
    check_host(host, kRead);
    enqueue(stream, {.reads = host, .writes = {target, size}, .run = [=] { transcode(to, from, size, host); }});
    count("uploadBytes", size);
  });
}

EXPORT cuMemcpyDtoHAsync_v2(uint8_t* to, Address source, size_t size, Handle stream) {
  return call(__func__, Needs::Context, [&] {
    const Range host{reinterpret_cast<Address>(to), size};
    const uint8_t* from = device_bytes({source, size}, current_device(), kRead);
    check_host(host, kReadWrite);
    enqueue(stream, {.reads = {source, size}, .writes = host, .run = [=] { transcode(to, from, size, host); }});
    count("downloadBytes", size);
  });
}

EXPORT cuMemcpyDtoDAsync_v2(Address target, Address source, size_t size, Handle stream) {
  return call(__func__, Needs::Context,
              [&] { copy_on_device({target, size}, current_device(), {source, size}, current_device(), stream); });
}

EXPORT cuMemcpyPeerAsync(Address target, Handle target_context, Address source, Handle source_context, size_t size,
                         Handle stream) {
  return call(__func__, Needs::Context, [&] {
    copy_on_device({target, size}, device_of(target_context), {source, size}, device_of(source_context), stream);
  });
}

EXPORT cuMemsetD8Async(Address target, uint8_t value, size_t size, Handle stream) {
  return call(__func__, Needs::Context, [&] {
    uint8_t* to = device_bytes({target, size}, current_device(), kReadWrite);
    enqueue(stream, {.writes = {target, size}, .run = [=] { std::memset(to, value ^ kPoison, size); }});
  });
}

}  // namespace driver
