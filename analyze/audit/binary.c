#include "analyze/audit/binary.h"

#if MT_WITH_DW

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

struct mt_binary {
	Dwfl *session;
	Dwfl_Module *module;
};

/* A trace may name any path, and opening a pipe or a device can block or have effects. */
static int open_regular(const char *path)
{
	struct stat status;

	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return -1;
	return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

/* Unlike dwfl_standard_find_debuginfo(), this one never asks a debuginfod server. */
static const Dwfl_Callbacks local_files_only = {
	.find_debuginfo = dwfl_build_id_find_debuginfo,
	.section_address = dwfl_offline_section_address,
};

static bool has_build_id(const struct mt_binary *binary, const struct mt_module_data *module)
{
	const unsigned char *bits = NULL;
	GElf_Addr address;
	const int found = dwfl_module_build_id(binary->module, &bits, &address);
	const size_t bytes = MT_MIN((size_t)MT_MAX(found, 0), sizeof(module->build_id));

	return bytes == module->build_id_bytes &&
	       (!bytes || !memcmp(bits, module->build_id, bytes));
}

struct mt_binary *mt_binary_open(const struct mt_module_data *module, const char **why)
{
	const int fd = open_regular(module->path);
	struct mt_binary *binary;

	*why = "is not on this machine";
	if (fd < 0)
		return NULL;
	*why = "cannot be read as a binary";
	binary = calloc(1, sizeof(*binary));
	if (binary)
		binary->session = dwfl_begin(&local_files_only);
	if (binary && binary->session)
		binary->module = dwfl_report_elf(binary->session, "", module->path, fd, 0, true);
	if (!binary || !binary->module) {
		close(fd);
		mt_binary_close(binary);
		return NULL;
	}
	dwfl_report_end(binary->session, NULL, NULL);
	if (has_build_id(binary, module))
		return binary;
	*why = "has another build id than the one that was recorded";
	mt_binary_close(binary);
	return NULL;
}

void mt_binary_close(struct mt_binary *binary)
{
	if (binary)
		dwfl_end(binary->session);
	free(binary);
}

/* clang writes no .debug_aranges, which dwfl_module_addrdie() needs. */
static Dwarf_Die *find_unit(const struct mt_binary *binary, Dwarf_Addr address, Dwarf_Addr *bias)
{
	Dwarf_Die *unit = dwfl_module_addrdie(binary->module, address, bias);

	if (unit && dwarf_haspc(unit, address - *bias) > 0)
		return unit;
	for (unit = NULL; (unit = dwfl_module_nextcu(binary->module, unit, bias));)
		if (dwarf_haspc(unit, address - *bias) > 0)
			break;
	return unit;
}

struct place {
	const char *path; /* NULL if unknown */
	int line;
};

static struct place place_of_address(Dwarf_Die *unit, Dwarf_Addr address)
{
	Dwarf_Line *line = dwarf_getsrc_die(unit, address);
	struct place place = { line ? dwarf_linesrc(line, NULL, NULL) : NULL, 0 };

	if (line)
		dwarf_lineno(line, &place.line);
	return place;
}

static struct place place_of_call(Dwarf_Die *unit, Dwarf_Die *inlined)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file, line;
	Dwarf_Files *files;

	if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) ||
	    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line) ||
	    dwarf_getsrcfiles(unit, &files, NULL))
		return (struct place){ NULL, 0 };
	return (struct place){ dwarf_filesrc(files, file, NULL, NULL), (int)line };
}

static void set_frame(struct mt_stack_frame *frame, const char *function, struct place place)
{
	mt_copy_text(frame->function, sizeof(frame->function), function ? function : "");
	mt_copy_text(frame->file, sizeof(frame->file), place.path ? basename(place.path) : "");
	frame->line = place.path ? (uint32_t)place.line : 0;
}

static uint32_t name_scopes(Dwarf_Die *unit, Dwarf_Addr address, struct mt_stack_frame *frames,
			    uint32_t room)
{
	struct place place = place_of_address(unit, address);
	Dwarf_Die *lexical = NULL, *scopes = NULL;
	uint32_t used = 0;
	int count = 0;

	/*
	 * The first call follows an inlined function to its definition, the second to its caller.
	 */
	if (dwarf_getscopes(unit, address, &lexical) > 0)
		count = dwarf_getscopes_die(lexical, &scopes);
	for (int i = 0; i < count && used < room; i++) {
		const int tag = dwarf_tag(&scopes[i]);

		if (tag != DW_TAG_subprogram && tag != DW_TAG_inlined_subroutine)
			continue;
		set_frame(&frames[used++], dwarf_diename(&scopes[i]), place);
		if (tag == DW_TAG_subprogram)
			break;
		place = place_of_call(unit, &scopes[i]);
	}
	free(lexical);
	free(scopes);
	return used;
}

uint32_t mt_binary_name(struct mt_binary *binary, uint64_t offset, struct mt_stack_frame *frames,
			uint32_t room)
{
	/* A return address may already be on the line after the call. */
	const Dwarf_Addr address = offset - 1;
	Dwarf_Addr bias = 0;
	Dwarf_Die *unit = find_unit(binary, address, &bias);
	const uint32_t used = unit ? name_scopes(unit, address - bias, frames, room) : 0;
	GElf_Off within;
	GElf_Sym symbol;
	const char *name;

	if (used)
		return used;
	name = dwfl_module_addrinfo(binary->module, address, &within, &symbol, NULL, NULL, NULL);
	/* In a stripped binary the nearest symbol is often not the function. */
	if (!name || within >= symbol.st_size)
		return 0;
	set_frame(frames, name,
		  unit ? place_of_address(unit, address - bias) : (struct place){ NULL, 0 });
	return 1;
}

#else

struct mt_binary *mt_binary_open(const struct mt_module_data *module, const char **why)
{
	(void)module;
	*why = "needs a build of mlx5trace with libdw";
	return NULL;
}

uint32_t mt_binary_name(struct mt_binary *binary, uint64_t offset, struct mt_stack_frame *frames,
			uint32_t room)
{
	(void)binary, (void)offset, (void)frames, (void)room;
	return 0;
}

void mt_binary_close(struct mt_binary *binary)
{
	(void)binary;
}

#endif
