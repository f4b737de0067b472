// Reads the PTX and resource usage from a cubin, which is an ELF file.
#include <elf.h>

#include <algorithm>

#include "program.h"

namespace {
// The records of the .nv.info section that hold a symbol's index and a number.
constexpr u8 SIZED_RECORD = 4, STACK_SIZE = 0x12, REGISTER_COUNT = 0x2f;

std::string_view find_section(const char *cubin, std::string_view name) {
  auto *header = (const Elf64_Ehdr *)cubin;
  auto *sections = (const Elf64_Shdr *)(cubin + header->e_shoff);
  const char *names = cubin + sections[header->e_shstrndx].sh_offset;
  for (int i = 0; i < header->e_shnum; i++)
    if (name == names + sections[i].sh_name) return {cubin + sections[i].sh_offset, sections[i].sh_size};
  return {};
}
}  // namespace

std::string extract_ptx(const char *cubin) {
  std::string ptx(find_section(cubin, ".nv_debug_ptx_txt"));
  if (ptx.empty()) throw Failure{CUDA_ERROR_INVALID_IMAGE, "this cubin holds no PTX: compile with -lineinfo"};
  std::replace(ptx.begin(), ptx.end(), '\0', '\n');
  return ptx;
}

void read_resources(Module &module, const char *cubin) {
  auto *symbols = (const Elf64_Sym *)find_section(cubin, ".symtab").data();
  const char *names = find_section(cubin, ".strtab").data();
  struct Record {
    u8 format, attribute;
    u16 size;
    u32 symbol, value;
  };
  for (std::string_view rest = find_section(cubin, ".nv.info"); rest.size() >= sizeof(Record);) {
    Record record;
    memcpy(&record, rest.data(), sizeof record);
    rest.remove_prefix(4 + (record.format == SIZED_RECORD ? record.size : 0));
    if (record.attribute != STACK_SIZE && record.attribute != REGISTER_COUNT) continue;
    for (Function &function : module.functions) {
      if (function.name != names + symbols[record.symbol].st_name) continue;
      if (record.attribute == REGISTER_COUNT) function.registers = record.value;
      else if (s32(record.value) >= 0) function.stack_size = record.value;  // Recursion gives -1.
    }
  }
}
