#pragma once

#include "core/formats/pytorch/read/storages.h"
#include "core/zip/archive.h"

namespace tensorspan::pytorch {

inline constexpr std::string_view kPickleMember = "data.pkl";

bool is_saved_pickle(std::string_view name);
/// The folder that has the pickle of `torch.save`, with its slash, or nothing.
std::optional<std::string> find_saved_folder(const zip::Archive& archive);
/// The same, which throws a message fragment in place of nothing.
std::string saved_folder(const zip::Archive& archive);

/// The members in the one folder where PyTorch puts all of an archive's, by their names there. The methods throw
/// message fragments.
class Members {
 public:
  /// `archive` outlives this.
  Members(const zip::Archive& archive, std::string folder);

  const zip::Archive& archive() const { return archive_; }
  std::vector<std::string_view> names() const;
  const zip::Member* find(std::string_view name) const { return archive_.find(folder_ + std::string(name)); }
  const zip::Member& get(std::string_view name) const;

  std::string read(std::string_view name, uint64_t limit) const;
  /// Reads a short line, which is empty when the member is absent.
  std::string read_word(std::string_view name) const;
  /// Announces that the chosen members are about to be read.
  [[nodiscard]] ExpectedReads expect(const std::function<bool(std::string_view name)>& is_chosen) const;

  /// Says where a storage lies, which is in the member of that name.
  void place(std::string_view name, const Storages::Named& named) const;

 private:
  const zip::Archive& archive_;
  std::string folder_;
  bool is_big_endian_ = false;
};

}  // namespace tensorspan::pytorch
