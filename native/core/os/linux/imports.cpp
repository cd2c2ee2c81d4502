// Redirects an import by rewriting the global offset table of an ELF library.
#include "core/os/imports.h"

#include <link.h>
#include <malloc.h>
#include <sys/mman.h>

#include <optional>
#include <span>

#include "core/base/error.h"
#include "core/os/pages.h"

namespace tensorspan::os {
namespace {

std::optional<dl_phdr_info> find_library(std::string_view name) {
  struct Search {
    std::string_view name;
    std::optional<dl_phdr_info> found;
  } search{name, {}};
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* context) {
        auto& state = *static_cast<Search*>(context);
        const std::string_view path = library->dlpi_name;
        if (path.substr(path.rfind('/') + 1) != state.name) return 0;
        state.found = dl_phdr_info{};
        state.found->dlpi_addr = library->dlpi_addr;
        state.found->dlpi_phdr = library->dlpi_phdr;
        state.found->dlpi_phnum = library->dlpi_phnum;
        return 1;
      },
      &search);
  return search.found;
}

class Image {
 public:
  explicit Image(const dl_phdr_info& library) : base_(library.dlpi_addr) {
    for (const Elf64_Phdr& header : std::span(library.dlpi_phdr, library.dlpi_phnum)) {
      if (header.p_type == PT_DYNAMIC) dynamic_ = reinterpret_cast<const Elf64_Dyn*>(base_ + header.p_vaddr);
      if (header.p_type == PT_GNU_RELRO) {
        read_only_begin_ = page_of(base_ + header.p_vaddr);
        read_only_end_ = page_of(base_ + header.p_vaddr + header.p_memsz);
      }
    }
  }

  /// Returns how many slots it rewrote.
  size_t redirect(Elf64_Sxword table_tag, Elf64_Sxword size_tag, std::string_view symbol, void* replacement) const {
    const auto* symbols = address<Elf64_Sym>(DT_SYMTAB);
    const auto* names = address<char>(DT_STRTAB);
    size_t count = 0;
    for (const Elf64_Rela& slot : std::span(address<Elf64_Rela>(table_tag), value(size_tag) / sizeof(Elf64_Rela))) {
      const Elf64_Sym& entry = symbols[ELF64_R_SYM(slot.r_info)];
      if (entry.st_shndx != SHN_UNDEF || slot.r_addend != 0 || names + entry.st_name != symbol) continue;
      write(base_ + slot.r_offset, replacement);
      ++count;
    }
    return count;
  }

 private:
  static uintptr_t page_of(uintptr_t address) { return address / page_size() * page_size(); }

  uintptr_t value(Elf64_Sxword tag) const {
    for (const Elf64_Dyn* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
  }

  /// glibc turns these offsets into addresses as it loads, and musl does not.
  template <typename T>
  const T* address(Elf64_Sxword tag) const {
    const uintptr_t raw = value(tag);
    return reinterpret_cast<const T*>(raw < base_ ? base_ + raw : raw);
  }

  void write(uintptr_t slot, void* replacement) const {
    void* const page = reinterpret_cast<void*>(page_of(slot));
    const bool is_read_only = slot >= read_only_begin_ && slot < read_only_end_;
    if (is_read_only && mprotect(page, page_size(), PROT_READ | PROT_WRITE) != 0) {
      fail(Code::Unsupported, "the system forbids changing a loaded library's imports");
    }
    __atomic_store_n(reinterpret_cast<void**>(slot), replacement, __ATOMIC_RELEASE);
    if (is_read_only) mprotect(page, page_size(), PROT_READ);
  }

  uintptr_t base_;
  const Elf64_Dyn* dynamic_ = nullptr;
  uintptr_t read_only_begin_ = 0;
  uintptr_t read_only_end_ = 0;
};

}  // namespace

void redirect_import(std::string_view library, std::string_view symbol, void* replacement) {
  static_assert(sizeof(void*) == sizeof(Elf64_Addr));
  const std::optional<dl_phdr_info> found = find_library(library);
  if (!found) fail(Code::Unsupported, library, " is not loaded");
  const Image image(*found);
  // Calls go through the first table, and taking the function's address through the second.
  const size_t calls = image.redirect(DT_JMPREL, DT_PLTRELSZ, symbol, replacement);
  const size_t others = image.redirect(DT_RELA, DT_RELASZ, symbol, replacement);
  if (calls + others == 0) fail(Code::Unsupported, library, " does not import ", symbol);
}

size_t allocation_size(void* allocation) { return malloc_usable_size(allocation); }

}  // namespace tensorspan::os
