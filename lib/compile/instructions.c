/* From sm_70, an instruction has 128 bits, and the first 64 have all that is asked here. Before, it has 64, and every
 * fourth is no instruction. NVIDIA documents none of this, so the tests check it on each family. */
#include "compile/instructions.h"

#include "image/cubin_info.h"
#include "image/resources.h"

enum { FIRST_WIDE_SM = 70, NEWEST_KNOWN_SM = 129 };

static bool has_any(const struct elf *elf, const Elf64_Shdr *code, bool (*matches)(uint64_t word, unsigned sm))
{
    unsigned sm = resources_arch(elf).sm;
    struct reader words = cubin_info_read(elf, code);
    for (size_t i = 0; words.size > 0 && !words.failed; i++) {
        uint64_t word = reader_u64(&words);
        if ((sm < FIRST_WIDE_SM ? i % 4 > 0 : i % 2 == 0) && matches(word, sm))
            return true;
    }
    return false;
}

/* BRX, which a switch also uses; or else CALL.REL with any operand but a number. */
static bool is_indirect_call(uint64_t word, unsigned sm)
{
    return sm < FIRST_WIDE_SM ? word >> 52 == 0xe25 : (word & 0x1ff) == 0x144 && (word & 0xfff) != 0x944;
}

bool instructions_call_through_address(const struct elf *elf, const Elf64_Shdr *code)
{
    return has_any(elf, code, is_indirect_call);
}

/* The driver puts the address of a module's constants at a fixed place in bank 0, ahead of the parameters. An operand
 * in a bank is an offset, and then five bits for the bank. */
static bool reads_address_of_constants(uint64_t word, unsigned sm)
{
    const uint64_t place = sm < FIRST_WIDE_SM ? 0xd0 : sm < 90 ? 0x50 : sm < 100 ? 0xd0 : 0x120;
    const uint64_t opcode = word & 0xfff, form = opcode >> 9, uniform_load = 0x7ac;
    if (sm < FIRST_WIDE_SM)
        return (word >> 60 == 4 || word >> 60 == 5) && (word >> 20 & 0x7ffff) == place / 4;
    if (sm >= 100 && opcode == uniform_load)
        return (word >> 37 & 0x3fffff) == place;
    return sm > NEWEST_KNOWN_SM || ((form == 3 || form == 5) && (word >> 38 & 0x1fffff) == place);
}

bool instructions_point_to_constant(const struct elf *elf, const Elf64_Shdr *code)
{
    return has_any(elf, code, reads_address_of_constants);
}
