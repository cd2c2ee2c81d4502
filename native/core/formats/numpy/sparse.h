#pragma once

#include "core/zip/archive.h"

/// The archive of `scipy.sparse.save_npz`, which has one sparse tensor, and a member for each of its arrays. The
/// functions here throw message fragments.
namespace tensorspan::numpy {

/// The archive has no name for its tensor. This is the one that a lone tensor gets in the other formats.
inline constexpr std::string_view kSparseName = "0";

/// Gives the one entry that `members` stand for. It gives nothing for an archive that lacks one of SciPy's arrays, has
/// any other, or has one of a type or rank that SciPy would not write.
std::optional<Entry> find_sparse_entry(const zip::Archive& archive, std::span<const Entry> members);

/// Refuses a sparse tensor that SciPy could not load.
void check_sparse_for_scipy(const Description& item);

/// Gives the members that store a sparse item, by name.
std::vector<std::pair<std::string, Item>> sparse_members(const Item& item);

}  // namespace tensorspan::numpy
