#include "core/os/stopped_process.h"

#include <fstream>
#include <string>

bool tensorspan::os::is_stopped(ProcessId process) {
  std::string figures;
  std::getline(std::ifstream("/proc/" + std::to_string(process) + "/stat"), figures, '\0');
  // The state follows the program's name, which is in brackets and may contain some.
  const size_t name_end = figures.rfind(')');
  return name_end != std::string::npos && figures.compare(name_end, 3, ") T") == 0;
}
