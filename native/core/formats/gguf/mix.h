#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/quant/quant.h"
#include "core/value/value.h"

namespace tensorspan::gguf {

/// The mix that llama-quantize makes when it is given the name of a type or of a mix.
std::string_view mix_called(std::string_view name);

/// Gives the type that llama-quantize wants for each of a model's matrices, whether or not its rows fit that type.
/// `main` is the main type of `mix`, and `metadata` has the model's architecture and sizes.
std::vector<const QuantType*> types_in_mix(std::string_view mix, const QuantType& main,
                                           std::span<const std::string> names, const Value& metadata);

/// The type that llama-quantize takes in the place of `type` for rows of this length, which may be `type` itself. It is
/// null when no blocks fit the rows.
const QuantType* type_for_rows(const QuantType& type, int64_t length);

}  // namespace tensorspan::gguf
