#pragma once

#include <string_view>

namespace tensorspan {

/// A mix is one of llama-quantize's recipes, which gives each tensor of a model a type. Some share the name of a type.
struct QuantMix {
  std::string_view name;
  /// The name of the type that most matrices take.
  std::string_view type;
};

/// The mixes that have no type's name.
inline constexpr QuantMix kQuantMixes[] = {
    {"q2_k_s", "q2_k"}, {"q3_k_s", "q3_k"}, {"q3_k_m", "q3_k"}, {"q3_k_l", "q3_k"},
    {"q4_k_s", "q4_k"}, {"q4_k_m", "q4_k"}, {"q5_k_s", "q5_k"}, {"q5_k_m", "q5_k"},
};

}  // namespace tensorspan
