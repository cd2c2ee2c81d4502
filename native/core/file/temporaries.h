#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/base/process_local.h"
#include "core/os/lock_file.h"

namespace tensorspan {

/// The right to have temporary files in a folder, so that those of a killed save can be told from those of a running
/// one, and removed.
///
/// Each process that has some holds a shared lock on a marker file there, and the last to leave removes the marker. So
/// a marker that nobody has locked was left by a kill, and no other save needs to list the folder. Markers and
/// temporary files are named for a user and a machine, since a network file system's locks may not reach other
/// machines.
class Temporaries {
 public:
  /// Both take what `folder_of` gives for an absolute path, throw nothing for the folder's sake, and are thread-safe.
  static std::shared_ptr<Temporaries> in_folder(const std::string& folder);
  /// Removes what killed saves have left, unless a running one has temporary files there.
  static void remove_abandoned(const std::string& folder);

  explicit Temporaries(std::string folder);
  Temporaries(const Temporaries&) = delete;
  ~Temporaries();

  /// A hidden path that nothing has, for a file that is to be called `name`.
  std::string new_path(std::string_view name) const;

 private:
  std::string folder_;
  os::LockFile marker_;
  ForkDetector fork_detector_;
};

}  // namespace tensorspan
