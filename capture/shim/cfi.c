/* The formats are those of DWARF 4, section 6.4, and of the LSB's chapter on exception frames. */
#include "capture/shim/cfi.h"

#include <link.h>

#include "base/util.h"

#define REMEMBERED_MAX 4

/* DWARF's numbers for the registers of x86-64. */
enum {
	REGISTER_FP = 6,
	REGISTER_SP = 7,
	REGISTER_RA = 16,
};

/* How a pointer is stored. */
enum {
	POINTER_ABSOLUTE = 0x00,
	POINTER_U32 = 0x03,
	POINTER_U64 = 0x04,
	POINTER_S32 = 0x0b,
	POINTER_S64 = 0x0c,
	POINTER_FORMAT = 0x0f,
	POINTER_FROM_TABLE = 0x30,
};

enum {
	CFA_NOP = 0x00,
	CFA_ADVANCE_LOC1 = 0x02,
	CFA_ADVANCE_LOC2 = 0x03,
	CFA_ADVANCE_LOC4 = 0x04,
	CFA_UNDEFINED = 0x07,
	CFA_REMEMBER_STATE = 0x0a,
	CFA_RESTORE_STATE = 0x0b,
	CFA_DEF_CFA = 0x0c,
	CFA_DEF_CFA_REGISTER = 0x0d,
	CFA_DEF_CFA_OFFSET = 0x0e,
	CFA_GNU_ARGS_SIZE = 0x2e,
	/* These three have an operand in their low bits. */
	CFA_ADVANCE_LOC = 0x40,
	CFA_OFFSET = 0x80,
	CFA_RESTORE = 0xc0,
	CFA_OPERAND = 0x3f,
};

/* Past the end it gives zeros. */
struct cursor {
	const uint8_t *at, *end;
	bool failed;
};

struct cie {
	uint64_t code_alignment;
	int64_t data_alignment;
	uint8_t pointer_encoding;
	struct cursor instructions;
};

/* A row of the table that the instructions describe. Offsets of 0 mean "not saved". */
struct row {
	uint64_t cfa_register, cfa_offset;
	int64_t fp_offset, ra_offset;
};

struct machine {
	const struct cie *cie;
	uintptr_t location;
	struct row row, initial, remembered[REMEMBERED_MAX];
	size_t remembered_count;
};

static uint64_t take(struct cursor *cursor, size_t bytes)
{
	uint64_t value = 0;

	cursor->failed |= (size_t)(cursor->end - cursor->at) < bytes;
	for (size_t i = 0; !cursor->failed && i < bytes; i++)
		value |= (uint64_t)*cursor->at++ << 8 * i;
	return value;
}

static uint64_t take_leb128(struct cursor *cursor, bool is_signed)
{
	uint64_t value = 0;

	for (unsigned int shift = 0; shift < 57; shift += 7) {
		const uint64_t byte = take(cursor, 1);

		value |= (byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return is_signed && byte & 0x40 ? value - (UINT64_C(0x80) << shift) : value;
	}
	cursor->failed = true;
	return 0;
}

/* As it is stored, without what it is relative to. */
static uint64_t take_pointer(struct cursor *cursor, uint8_t encoding)
{
	const uint8_t format = encoding & POINTER_FORMAT;

	if (format == POINTER_U32 || format == POINTER_S32)
		return take(cursor, 4);
	cursor->failed |=
		format != POINTER_ABSOLUTE && format != POINTER_U64 && format != POINTER_S64;
	return take(cursor, 8);
}

static void skip(struct cursor *cursor, uint64_t bytes)
{
	cursor->failed |= (size_t)(cursor->end - cursor->at) < bytes;
	if (!cursor->failed)
		cursor->at += bytes;
}

/* A CIE or an FDE, which starts with its length. */
static struct cursor open_entry(const uint8_t *entry)
{
	const uint32_t length = mt_le32(entry);

	if (length == UINT32_MAX)
		return (struct cursor){ entry, entry, true };
	return (struct cursor){ entry + 4, entry + 4 + length, false };
}

static bool read_cie(const uint8_t *entry, struct cie *cie)
{
	struct cursor cursor = open_entry(entry);
	const bool is_known = take(&cursor, 4) == 0 && take(&cursor, 1) == 1;
	const uint8_t *letters = cursor.at;

	if (!is_known || take(&cursor, 1) != 'z')
		return false;
	while (take(&cursor, 1))
		;
	cie->code_alignment = take_leb128(&cursor, false);
	cie->data_alignment = (int64_t)take_leb128(&cursor, true);
	cie->pointer_encoding = POINTER_ABSOLUTE;
	if (take(&cursor, 1) != REGISTER_RA)
		return false;

	const uint64_t augmentation_bytes = take_leb128(&cursor, false);

	cie->instructions = cursor;
	skip(&cie->instructions, augmentation_bytes);
	while (*++letters) {
		const uint8_t encoding = (uint8_t)take(&cursor, 1);

		if (*letters == 'R')
			cie->pointer_encoding = encoding;
		else if (*letters == 'P')
			take_pointer(&cursor, encoding);
		else if (*letters != 'L')
			return false;
	}
	return !cursor.failed;
}

static void set_saved(struct row *row, uint64_t number, int64_t offset)
{
	if (number == REGISTER_FP)
		row->fp_offset = offset;
	else if (number == REGISTER_RA)
		row->ra_offset = offset;
}

/* False for an instruction that compilers do not use in an ordinary function. */
static bool step_plain(struct machine *machine, uint8_t opcode, struct cursor *cursor)
{
	struct row *row = &machine->row;

	if (opcode >= CFA_ADVANCE_LOC1 && opcode <= CFA_ADVANCE_LOC4)
		machine->location += take(cursor, (size_t)1 << (opcode - CFA_ADVANCE_LOC1)) *
				     machine->cie->code_alignment;
	else if (opcode == CFA_DEF_CFA || opcode == CFA_DEF_CFA_REGISTER)
		row->cfa_register = take_leb128(cursor, false);
	else if (opcode == CFA_UNDEFINED && take_leb128(cursor, false) == REGISTER_RA)
		row->ra_offset = 0;
	else if (opcode == CFA_REMEMBER_STATE && machine->remembered_count < REMEMBERED_MAX)
		machine->remembered[machine->remembered_count++] = *row;
	else if (opcode == CFA_RESTORE_STATE && machine->remembered_count)
		*row = machine->remembered[--machine->remembered_count];
	else if (opcode == CFA_GNU_ARGS_SIZE)
		take_leb128(cursor, false);
	else if (opcode != CFA_NOP && opcode != CFA_DEF_CFA_OFFSET)
		return false;
	if (opcode == CFA_DEF_CFA || opcode == CFA_DEF_CFA_OFFSET)
		row->cfa_offset = take_leb128(cursor, false);
	return true;
}

/* Runs the instructions that apply up to an address. */
static bool run(struct machine *machine, struct cursor cursor, uintptr_t address)
{
	while (!cursor.failed && cursor.at < cursor.end && machine->location <= address) {
		const uint8_t opcode = (uint8_t)take(&cursor, 1), operand = opcode & CFA_OPERAND;

		if (opcode >= CFA_RESTORE)
			set_saved(&machine->row, operand,
				  operand == REGISTER_FP ? machine->initial.fp_offset :
							   machine->initial.ra_offset);
		else if (opcode >= CFA_OFFSET)
			set_saved(&machine->row, operand,
				  (int64_t)(take_leb128(&cursor, false) *
					    (uint64_t)machine->cie->data_alignment));
		else if (opcode >= CFA_ADVANCE_LOC)
			machine->location += operand * machine->cie->code_alignment;
		else if (!step_plain(machine, opcode, &cursor))
			return false;
	}
	return !cursor.failed;
}

static struct shim_frame_rule rule_of_row(const struct row *row)
{
	if (!row->ra_offset)
		return (struct shim_frame_rule){ .base = SHIM_FRAME_OUTERMOST };
	if (row->ra_offset != -8 || row->cfa_offset > INT32_MAX || row->fp_offset > 0 ||
	    row->fp_offset < INT16_MIN ||
	    (row->cfa_register != REGISTER_SP && row->cfa_register != REGISTER_FP))
		return (struct shim_frame_rule){ .base = SHIM_FRAME_UNUSUAL };
	return (struct shim_frame_rule){
		.cfa_offset = (int32_t)row->cfa_offset,
		.fp_offset = (int16_t)row->fp_offset,
		.base = row->cfa_register == REGISTER_SP ? SHIM_FRAME_FROM_SP : SHIM_FRAME_FROM_FP,
	};
}

/* The FDE is the last whose function starts at or before the address. */
static struct shim_frame_rule rule_in_fde(const uint8_t *fde, uintptr_t start, uintptr_t address)
{
	const struct shim_frame_rule unusual = { .base = SHIM_FRAME_UNUSUAL };
	struct cursor cursor = open_entry(fde);
	const uint64_t to_cie = take(&cursor, 4);
	struct cie cie;
	struct machine machine = { .cie = &cie, .location = start };

	if (cursor.failed || !read_cie(fde + 4 - to_cie, &cie))
		return unusual;
	take_pointer(&cursor, cie.pointer_encoding);
	/* Code that no FDE covers ends a stack, as does the start of a coroutine. */
	if (address - start >= take_pointer(&cursor, cie.pointer_encoding) && !cursor.failed)
		return (struct shim_frame_rule){ .base = SHIM_FRAME_OUTERMOST };
	skip(&cursor, take_leb128(&cursor, false));
	if (!run(&machine, cie.instructions, address))
		return unusual;
	machine.initial = machine.row;
	return run(&machine, cursor, address) ? rule_of_row(&machine.row) : unusual;
}

struct search {
	uintptr_t address;
	const uint8_t *table; /* the .eh_frame_hdr of the binary that holds it */
};

static int find_table(struct dl_phdr_info *info, size_t size, void *arg)
{
	struct search *search = arg;
	const uint8_t *table = NULL;
	bool holds = false;

	(void)size;
	for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
	     part++) {
		const uintptr_t start = info->dlpi_addr + part->p_vaddr;

		holds |= part->p_type == PT_LOAD && search->address - start < part->p_memsz;
		if (part->p_type == PT_GNU_EH_FRAME)
			table = (const uint8_t *)start;
	}
	if (holds)
		search->table = table;
	return holds;
}

/* The table has a header of three words, and then two for each FDE: its function, and itself. */
static const uint8_t *table_entry(const uint8_t *table, size_t nth, size_t word)
{
	return table + (int32_t)mt_le32(table + 4 * (3 + 2 * nth + word));
}

struct shim_frame_rule shim_cfi_rule(uintptr_t address)
{
	struct search search = { .address = address };

	dl_iterate_phdr(find_table, &search);

	const uint8_t *table = search.table;

	if (!table || table[0] != 1 || (table[1] & POINTER_FORMAT) != POINTER_S32 ||
	    table[2] != POINTER_U32 || table[3] != (POINTER_FROM_TABLE | POINTER_S32))
		return (struct shim_frame_rule){ .base = SHIM_FRAME_UNUSUAL };

	size_t low = 0;

	for (size_t high = mt_le32(table + 8); low < high;) {
		const size_t middle = low + (high - low) / 2;

		if ((uintptr_t)table_entry(table, middle, 0) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return (struct shim_frame_rule){ .base = SHIM_FRAME_OUTERMOST };
	return rule_in_fde(table_entry(table, low - 1, 1),
			   (uintptr_t)table_entry(table, low - 1, 0), address);
}
