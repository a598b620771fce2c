#include "capture/shim/site.h"

#include <execinfo.h>
#include <limits.h>
#include <link.h>
#include <sched.h>
#include <unistd.h>

#include "capture/shim/emit.h"
#include "capture/shim/unwind.h"

#define KNOWN_MAX 256
#define INNER_FRAMES_MAX 16

struct known_module {
	uint64_t start, end;
	bool is_plumbing;
	bool told;
};

static struct known_module known[KNOWN_MAX];
static size_t known_count;
static unsigned long long known_unloads;

static void find_build_id(const uint8_t *notes, size_t size, size_t align,
			  struct mt_module_data *module)
{
	for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
		const ElfW(Nhdr) *note = (const void *)(notes + at);
		const size_t content = MT_ROUND_UP(at + sizeof(*note) + note->n_namesz, align);

		if (content + note->n_descsz > size)
			return;
		if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 &&
		    memcmp(note + 1, "GNU", 4) == 0 && note->n_descsz <= sizeof(module->build_id)) {
			module->build_id_bytes = note->n_descsz;
			memcpy(module->build_id, notes + content, note->n_descsz);
		}
		at = MT_ROUND_UP(content + note->n_descsz, align);
	}
}

/* Before the match, module->start is the address that is looked for. */
static int match_module(struct dl_phdr_info *info, size_t size, void *arg)
{
	struct mt_module_data *module = arg;
	uint64_t start = UINT64_MAX, end = 0;

	(void)size;
	for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
	     part++) {
		if (part->p_type != PT_LOAD)
			continue;
		start = MT_MIN(start, info->dlpi_addr + part->p_vaddr);
		end = MT_MAX(end, info->dlpi_addr + part->p_vaddr + part->p_memsz);
	}
	if (module->start < start || module->start >= end)
		return 0;
	*module = (struct mt_module_data){ .start = start, .end = end, .bias = info->dlpi_addr };
	for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
	     part++)
		if (part->p_type == PT_NOTE)
			find_build_id((const uint8_t *)(info->dlpi_addr + part->p_vaddr),
				      part->p_memsz, part->p_align == 8 ? 8 : 4, module);
	mt_copy_text(module->path, sizeof(module->path),
		     info->dlpi_name[0] ? info->dlpi_name : "/proc/self/exe");
	return 1;
}

bool shim_module_of(uintptr_t address, struct mt_module_data *module)
{
	module->start = address;
	if (!dl_iterate_phdr(match_module, module))
		return false;

	char *resolved = realpath(module->path, NULL);

	if (resolved)
		mt_copy_text(module->path, sizeof(module->path), resolved);
	free(resolved);
	return true;
}

static int count_unloads(struct dl_phdr_info *info, size_t size, void *arg)
{
	(void)size;
	*(unsigned long long *)arg = info->dlpi_subs;
	return 1;
}

/* Frames in these, between the program and the kernel, are the same for every caller. */
static bool is_plumbing(const char *path)
{
	static const char *const names[] = { "/libmlx5", "/libibverbs.", "-rdmav",
					     "/libefa.", "/libasan.",	 "/libtsan." };
	const char *name = strrchr(path, '/');

	for (size_t i = 0; name && i < MT_COUNT(names); i++)
		if (strstr(name, names[i]))
			return true;
	return false;
}

static struct known_module *know_module(uintptr_t address)
{
	struct mt_module_data module;

	for (size_t i = 0; i < known_count; i++)
		if (address >= known[i].start && address < known[i].end)
			return &known[i];
	if (!shim_module_of(address, &module))
		return NULL;
	known_count %= KNOWN_MAX;
	known[known_count] =
		(struct known_module){ module.start, module.end, is_plumbing(module.path), false };
	return &known[known_count++];
}

static void tell_module(struct known_module *entry)
{
	struct mt_module_data module;

	if (!entry->told && shim_module_of(entry->start, &module))
		shim_emit(MT_MODULE, shim_about_device(0), 0, 0, &module, sizeof(module));
	entry->told = true;
}

void shim_sites_prepare(void)
{
	void *frames[INNER_FRAMES_MAX];

	backtrace(frames, MT_COUNT(frames));
}

void shim_site(struct mt_site *site, enum mt_event event)
{
	void *frames[INNER_FRAMES_MAX + MT_FRAMES_MAX];
	unsigned long long unloads = 0;
	size_t kept = 0;

	*site = (struct mt_site){ .event = event, .cpu = sched_getcpu() };
	dl_iterate_phdr(count_unloads, &unloads);
	shim_enter();
	if (unloads != known_unloads)
		shim_sites_forget();
	known_unloads = unloads;

	int depth = shim_unwind(frames, MT_COUNT(frames));

	if (!depth) {
		shim_leave();
		depth = backtrace(frames, MT_COUNT(frames));
		shim_enter();
	}
	for (int i = 0; i < depth && kept < MT_FRAMES_MAX; i++) {
		struct known_module *module = know_module((uintptr_t)frames[i]);

		if (!kept && module && module->is_plumbing)
			continue;
		if (module)
			tell_module(module);
		site->frames[kept++] = (uintptr_t)frames[i];
	}
	shim_leave();
}

void shim_sites_forget(void)
{
	known_count = 0;
	shim_unwind_forget();
}
