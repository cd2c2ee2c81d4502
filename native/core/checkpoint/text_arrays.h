#pragma once

#include "core/checkpoint/format.h"

/// A format keeps text either as arrays or as lists among the plain values. The functions here move it between the two.
namespace tensorspan {

/// The memory that the text arrays of one checkpoint may take once they are lists.
inline constexpr uint64_t kTextListBudget = uint64_t{1} << 30;

/// What a list of text that is the saved value, or directly in the saved dict, stands for. JavaScript has no other way
/// to write an array of text. A list that lies deeper always loads in Python as a list.
enum class OuterLists { AreLists, AreArrays };

/// Gives `root` the form that `format` holds. Returns the arrays that it made, whose positions follow those of `items`.
std::vector<CompactItem> fit_text_to_format(const Format& format, const std::string& path, Value& root,
                                            std::span<const CompactItem> items, OuterLists outer_lists);

}  // namespace tensorspan
