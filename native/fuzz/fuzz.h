#pragma once

#include <string_view>

#include "core/base/error.h"
#include "core/tensor/tensor.h"
#include "core/value/value.h"

/// A target returns when its input was taken, or refused as it should be. Anything else ends the process.
namespace tensorspan::fuzz {

/// A file of any format, or several: each then follows a line `--file NAME`, and the first is opened.
void checkpoint(std::string_view input);
/// The pickle of a PyTorch file, with no container around it.
void pickle(std::string_view input);
/// The `config.json` of a model's folder.
void config(std::string_view input);
/// Steps of a peer's, each a `Step` of wire.cpp, a length of two bytes and a payload.
void messages(std::string_view input);
/// The `Fields` of dlpack.cpp, and then each dim with its stride.
void dlpack(std::string_view input);

/// Mutates a safetensors, zTensor or `.npy` header alone, and corrects its stored length, which mutations of the whole
/// file would hardly ever do. Returns the new size, or 0 if it finds no such header.
size_t mutate_header(uint8_t* data, size_t size, size_t most);

/// Reports a finding unless `holds`.
void require(bool holds, std::string_view promise, std::string_view detail = {});
/// A refusal has one of `codes`, and a message that is safe to print.
void check_refusal(const Error& error, std::initializer_list<Code> codes);
/// The value reaches a language, and comes back from it.
void check_crossing(const Value& value);
/// Reads all that the tensor spans, so that a view of memory which is not its own is caught.
uint64_t touch(const Tensor& tensor);

inline std::span<const std::byte> bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

}  // namespace tensorspan::fuzz
