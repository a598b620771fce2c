/* A core file, as the kernel or gcore writes it. Every size in it is checked before it is used. */
#include <elf.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "capture/snapshot/memory.h"

/* Sixteen times the mappings that Linux allows a process by default. */
#define SEGMENTS_MAX (1 << 20)
/* In all. Each thread adds a few KiB of registers. */
#define NOTE_BYTES_MAX (64 << 20)
#define PRPSINFO_PID_AT 24

struct core {
	struct mt_memory *memory;
	const char *name;
	uint64_t file_bytes;
	uint64_t note_bytes; /* read so far */
	uint64_t environment_end; /* an address, or 0 */
};

static bool read_exactly(const struct core *core, uint64_t offset, void *to, size_t bytes)
{
	return offset <= core->file_bytes &&
	       pread(core->memory->fd, to, bytes, (off_t)offset) == (ssize_t)bytes;
}

static ssize_t read_core(const struct mt_memory *memory, const struct mt_extent *extent,
			 uint64_t offset, void *to, size_t bytes)
{
	const ssize_t got = pread(memory->fd, to, bytes, (off_t)(extent->file_offset + offset));

	return got < 0 ? -errno : got;
}

static int read_header(const struct core *core, Elf64_Ehdr *header, struct mt_error *err)
{
	if (!read_exactly(core, 0, header, sizeof(*header)) ||
	    memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
		return mt_fail(err, EBADMSG,
			       "%s is not a core file. If it is compressed, unpack it first; for "
			       "systemd's, use 'coredumpctl dump PID -o FILE'",
			       core->name);
	if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB)
		return mt_fail(err, ENOTSUP, "%s is not of a 64-bit little-endian process",
			       core->name);
	if (header->e_type != ET_CORE)
		return mt_fail(err, EBADMSG, "%s is a program or a library, not a core file",
			       core->name);
	if (header->e_phentsize != sizeof(Elf64_Phdr))
		return mt_fail(err, EBADMSG,
			       "%s is damaged: its program headers claim %u bytes each", core->name,
			       header->e_phentsize);
	return 0;
}

static int count_segments(const struct core *core, const Elf64_Ehdr *header, uint32_t *count,
			  struct mt_error *err)
{
	Elf64_Shdr first = { .sh_info = header->e_phnum };

	/* A count that does not fit in 16 bits is kept in the first section header. */
	if (header->e_phnum == PN_XNUM &&
	    !read_exactly(core, header->e_shoff, &first, sizeof(first)))
		return mt_fail(err, ENODATA, "%s ends before the count of its segments",
			       core->name);
	if (first.sh_info > SEGMENTS_MAX)
		return mt_fail(err, EBADMSG, "%s claims %u segments, and the limit is %u",
			       core->name, first.sh_info, SEGMENTS_MAX);
	*count = first.sh_info;
	return 0;
}

/* The program's name lies directly behind its environment, at the top of the stack. */
static void take_auxiliary_vector(struct core *core, const uint8_t *vector, size_t bytes)
{
	for (size_t at = 0; at + sizeof(Elf64_auxv_t) <= bytes; at += sizeof(Elf64_auxv_t))
		if (mt_le64(vector + at) == AT_EXECFN)
			core->environment_end = mt_le64(vector + at + sizeof(uint64_t));
}

static void take_notes(struct core *core, const uint8_t *notes, uint64_t bytes)
{
	for (uint64_t at = 0; at + sizeof(Elf64_Nhdr) <= bytes;) {
		Elf64_Nhdr note;
		bool is_ours;

		memcpy(&note, notes + at, sizeof(note));
		at += sizeof(note);
		is_ours = note.n_namesz == sizeof("CORE") && at + sizeof("CORE") <= bytes &&
			  !memcmp(notes + at, "CORE", sizeof("CORE"));
		at += MT_ROUND_UP((uint64_t)note.n_namesz, 4);
		if (at + note.n_descsz > bytes)
			return;
		if (is_ours && note.n_type == NT_PRPSINFO &&
		    note.n_descsz >= PRPSINFO_PID_AT + sizeof(uint32_t))
			core->memory->process.pid = mt_le32(notes + at + PRPSINFO_PID_AT);
		else if (is_ours && note.n_type == NT_AUXV)
			take_auxiliary_vector(core, notes + at, note.n_descsz);
		else if (is_ours && note.n_type == NT_FILE)
			mt_memory_note_files(core->memory, notes + at, note.n_descsz);
		at += MT_ROUND_UP((uint64_t)note.n_descsz, 4);
	}
}

static uint64_t bytes_present(const struct core *core, const Elf64_Phdr *segment)
{
	if (segment->p_offset >= core->file_bytes)
		return 0;
	return MT_MIN(segment->p_filesz, core->file_bytes - segment->p_offset);
}

/* Notes only describe the process, so rings are still read when these are cut or damaged. */
static int read_notes(struct core *core, const Elf64_Phdr *segment, struct mt_error *err)
{
	const uint64_t bytes =
		MT_MIN(bytes_present(core, segment), NOTE_BYTES_MAX - core->note_bytes);
	uint8_t *notes;

	if (!bytes)
		return 0;
	notes = malloc(bytes);
	if (!notes)
		return mt_fail_memory(err);
	core->note_bytes += bytes;
	if (read_exactly(core, segment->p_offset, notes, bytes))
		take_notes(core, notes, bytes);
	free(notes);
	return 0;
}

static int add_segment(struct core *core, const Elf64_Phdr *segment, struct mt_error *err)
{
	const struct mt_extent extent = { segment->p_vaddr, bytes_present(core, segment),
					  segment->p_offset };
	struct mt_memory *memory = core->memory;

	if (segment->p_vaddr % MT_SMALLEST_PAGE_BYTES || segment->p_vaddr > INT64_MAX ||
	    segment->p_filesz > INT64_MAX - segment->p_vaddr)
		return mt_fail(err, EBADMSG,
			       "%s is damaged: no process has %" PRIu64
			       " bytes mapped at 0x%" PRIx64,
			       core->name, segment->p_filesz, segment->p_vaddr);
	/* Otherwise a small file could give the same bytes to be searched over and over. */
	if (extent.bytes > core->file_bytes - memory->total_bytes)
		return mt_fail(err, EBADMSG,
			       "%s is damaged: its segments hold more than the file does",
			       core->name);
	memory->missing_bytes += segment->p_filesz - extent.bytes;
	return !extent.bytes || mt_memory_add(memory, extent) ? 0 : mt_fail_memory(err);
}

static int by_address(const void *first, const void *second)
{
	const struct mt_extent *a = first, *b = second;

	return (a->address > b->address) - (a->address < b->address);
}

static int sort_extents(const struct core *core, struct mt_error *err)
{
	struct mt_extent *extents = core->memory->extents.items;
	const size_t count = core->memory->extents.count;

	if (count)
		qsort(extents, count, sizeof(*extents), by_address);
	for (size_t i = 1; i < count; i++)
		if (extents[i].address < extents[i - 1].address + extents[i - 1].bytes)
			return mt_fail(err, EBADMSG,
				       "%s is damaged: two segments have the address 0x%" PRIx64,
				       core->name, extents[i].address);
	return 0;
}

static int read_environment(const struct core *core, struct mt_error *err)
{
	const size_t most = MT_MIN(core->environment_end, MT_ENVIRONMENT_BYTES_MAX);
	char *strings = calloc(1, most + 1);
	size_t start = most;

	if (!strings)
		return mt_fail_memory(err);
	mt_memory_read(core->memory, core->environment_end - most, strings, most);
	/* Below the strings comes padding, and then the stack with whatever it once held. */
	while (start >= sizeof(uint64_t) && mt_le64(strings + start - sizeof(uint64_t)))
		start--;
	mt_memory_note_environment(core->memory, strings + start, most - start);
	free(strings);
	return 0;
}

static int read_segments(struct core *core, const Elf64_Ehdr *header, struct mt_error *err)
{
	uint32_t count = 0;
	int ret = count_segments(core, header, &count, err);

	for (uint32_t i = 0; !ret && i < count; i++) {
		Elf64_Phdr segment;

		if (!read_exactly(core, header->e_phoff + i * sizeof(segment), &segment,
				  sizeof(segment)))
			return mt_fail(err, ENODATA, "%s ends inside its list of segments",
				       core->name);
		if (segment.p_type == PT_NOTE)
			ret = read_notes(core, &segment, err);
		else if (segment.p_type == PT_LOAD && segment.p_flags & PF_W)
			ret = add_segment(core, &segment, err);
	}
	return ret;
}

int mt_memory_of_core(struct mt_memory *memory, int fd, const char *name, struct mt_error *err)
{
	struct core core = { .memory = memory, .name = name };
	struct stat status;
	Elf64_Ehdr header;
	int ret;

	if (fstat(fd, &status))
		return mt_fail_errno(err, "cannot read %s", name);
	if (!S_ISREG(status.st_mode))
		return mt_fail(err, EINVAL,
			       "%s is not a plain file, as a core must be to be searched", name);
	core.file_bytes = (uint64_t)status.st_size;
	memory->read = read_core;
	memory->fd = fd;
	ret = read_header(&core, &header, err);
	if (!ret)
		ret = read_segments(&core, &header, err);
	if (!ret)
		ret = sort_extents(&core, err);
	return ret ? ret : read_environment(&core, err);
}
