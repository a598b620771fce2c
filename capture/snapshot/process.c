/*
 * A live process. It is read with process_vm_readv(), which does not stop it and, unlike
 * /proc/PID/mem, cannot reach a device's registers even if the mappings change under us.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "capture/snapshot/memory.h"

#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGEMAP_BATCH 4096
/* Sanitizers reserve terabytes, and use so little of it that its page table is all holes. */
#define RESERVATION_BYTES (UINT64_C(1) << 40)
#define RESERVATION_USE_DIVISOR 1024

struct mapping {
	uint64_t start, end;
	uint64_t used_bytes;
	bool wanted;
};

struct proc_path {
	char text[48];
};

static struct proc_path proc_path(pid_t pid, const char *name)
{
	struct proc_path path;

	snprintf(path.text, sizeof(path.text), "/proc/%d/%s", pid, name);
	return path;
}

/* As much as fits, with a NUL after it. Returns its length: 0 if it cannot be read. */
static size_t read_text(const char *path, char *text, size_t size)
{
	FILE *file = fopen(path, "re");
	const size_t length = file ? fread(text, 1, size - 1, file) : 0;

	if (file)
		fclose(file);
	text[length] = '\0';
	return length;
}

static const char *what_would_grant(pid_t pid)
{
	char status[4096], scope[8];
	const char *uid_line;
	struct stat owner;

	read_text("/proc/sys/kernel/yama/ptrace_scope", scope, sizeof(scope));
	read_text(proc_path(pid, "status").text, status, sizeof(status));
	uid_line = strstr(status, "\nUid:");
	if (scope[0] == '3')
		return "kernel.yama.ptrace_scope is 3, which forbids it even to root until the next boot. "
		       "Have the process dump a core (kill -ABRT, which ends it), and give that";
	if (!geteuid())
		return "root needs CAP_SYS_PTRACE for this. In a container, give it "
		       "--cap-add SYS_PTRACE, or take the snapshot from the host";
	if (uid_line && strtoul(uid_line + strlen("\nUid:"), NULL, 10) != geteuid())
		return "it is another user's. Run this as that user, or with sudo (CAP_SYS_PTRACE)";
	if (!stat(proc_path(pid, "environ").text, &owner) && owner.st_uid != geteuid())
		return "it is not dumpable, as after setuid or prctl(PR_SET_DUMPABLE, 0). "
		       "Run this with sudo (CAP_SYS_PTRACE)";
	if (scope[0] == '1' || scope[0] == '2')
		return "Yama forbids it. Run this with sudo (CAP_SYS_PTRACE), or allow it with "
		       "'sudo sysctl kernel.yama.ptrace_scope=0'";
	return "its group or capabilities differ from yours, or a security policy forbids it. Run this "
	       "with sudo (CAP_SYS_PTRACE); in a container, give it --cap-add SYS_PTRACE";
}

static int fail_to_read(pid_t pid, int code, struct mt_error *err)
{
	if (code == ENOENT || code == ESRCH)
		return mt_fail(err, ESRCH,
			       "there is no process %d; for a core file of that name, give ./%d",
			       pid, pid);
	if (code == EACCES || code == EPERM)
		return mt_fail(err, code, "no permission to read the memory of process %d: %s", pid,
			       what_would_grant(pid));
	return mt_fail(err, code, "cannot read the memory of process %d: %s", pid, strerror(code));
}

static ssize_t read_process(const struct mt_memory *memory, const struct mt_extent *extent,
			    uint64_t offset, void *to, size_t bytes)
{
	const struct iovec local = { to, bytes };
	const struct iovec remote = { (void *)(uintptr_t)(extent->address + offset), bytes };
	const ssize_t got = process_vm_readv((pid_t)memory->process.pid, &local, 1, &remote, 1, 0);

	return got < 0 ? -errno : got;
}

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

/* A driver may map ordinary pages, which no flag gives away. */
static bool names_a_device(const char *path)
{
	if (starts_with(path, "/dev/"))
		return !starts_with(path, "/dev/shm/") && !starts_with(path, "/dev/zero") &&
		       !starts_with(path, "/dev/hugepages");
	return starts_with(path, "/sys/") || starts_with(path, "/dmabuf") ||
	       starts_with(path, "anon_inode:");
}

/* "7f00-7f80 rw-p 00000000 00:00 0   PATH" */
static bool parse_heading(const char *line, struct mapping *mapping)
{
	char *rest;
	const uint64_t start = strtoull(line, &rest, 16);
	int path_at = 0;

	if (rest == line || *rest != '-')
		return false;
	*mapping = (struct mapping){ .start = start, .end = strtoull(rest + 1, &rest, 16) };
	sscanf(rest, " %*s %*s %*s %*s %n", &path_at);
	mapping->wanted = starts_with(rest, " rw") && !names_a_device(rest + path_at);
	return true;
}

static void parse_detail(const char *line, struct mapping *mapping)
{
	static const char *const sizes[] = { "Rss:", "Swap:", "Shared_Hugetlb:",
					     "Private_Hugetlb:" };

	for (size_t i = 0; i < MT_COUNT(sizes); i++)
		if (starts_with(line, sizes[i]))
			mapping->used_bytes += strtoull(line + strlen(sizes[i]), NULL, 10) << 10;
	/* VM_IO, VM_PFNMAP and VM_MIXEDMAP. */
	if (starts_with(line, "VmFlags:") &&
	    (strstr(line, " io") || strstr(line, " pf") || strstr(line, " mm")))
		mapping->wanted = false;
}

static bool add_range(struct mt_memory *memory, uint64_t address, uint64_t bytes)
{
	struct mt_extent *last =
		memory->extents.count ? &memory->extents.items[memory->extents.count - 1] : NULL;

	/* The list of mappings is read in pieces, and may repeat itself if they change. */
	if (last && address < last->address + last->bytes)
		return true;
	if (!last || address != last->address + last->bytes)
		return mt_memory_add(memory,
				     (struct mt_extent){ .address = address, .bytes = bytes });
	last->bytes += bytes;
	memory->total_bytes += bytes;
	return true;
}

/* Reading a page that was never used would make the kernel give the process one. */
static bool add_used_pages(struct mt_memory *memory, int pagemap_fd, const struct mapping *mapping)
{
	const uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);
	const uint64_t bytes = mapping->end - mapping->start;
	uint64_t entries[PAGEMAP_BATCH];

	if (!mapping->wanted || !mapping->used_bytes ||
	    (bytes >= RESERVATION_BYTES && mapping->used_bytes < bytes / RESERVATION_USE_DIVISOR))
		return true;
	for (uint64_t address = mapping->start; address < mapping->end;) {
		const size_t pages = MT_MIN((mapping->end - address) / page_bytes, PAGEMAP_BATCH);
		const ssize_t got = pread(pagemap_fd, entries, pages * sizeof(entries[0]),
					  (off_t)(address / page_bytes * sizeof(entries[0])));

		if (got < (ssize_t)sizeof(entries[0]))
			return add_range(memory, address, mapping->end - address);
		for (size_t i = 0; i < (size_t)got / sizeof(entries[0]); i++, address += page_bytes)
			if (entries[i] & (PAGE_PRESENT | PAGE_SWAPPED) &&
			    !add_range(memory, address, page_bytes))
				return false;
	}
	return true;
}

static bool add_mappings(struct mt_memory *memory, FILE *smaps, int pagemap_fd)
{
	struct mapping mapping = { 0 }, next;
	bool added = true;
	char *line = NULL;
	size_t room = 0;

	while (added && getline(&line, &room, smaps) > 0) {
		if (!parse_heading(line, &next)) {
			parse_detail(line, &mapping);
			continue;
		}
		mt_memory_note_files(memory, line, strlen(line));
		added = add_used_pages(memory, pagemap_fd, &mapping);
		mapping = next;
	}
	free(line);
	return added && add_used_pages(memory, pagemap_fd, &mapping);
}

static int describe(struct mt_memory *memory, pid_t pid, struct mt_error *err)
{
	char *environment = malloc(MT_ENVIRONMENT_BYTES_MAX);

	if (!environment)
		return mt_fail_memory(err);
	mt_memory_note_environment(
		memory, environment,
		read_text(proc_path(pid, "environ").text, environment, MT_ENVIRONMENT_BYTES_MAX));
	free(environment);
	gethostname(memory->process.host, sizeof(memory->process.host) - 1);
	return 0;
}

int mt_memory_of_process(struct mt_memory *memory, pid_t pid, struct mt_error *err)
{
	FILE *smaps = fopen(proc_path(pid, "smaps").text, "re");
	int pagemap_fd;
	bool added;

	if (!smaps)
		return fail_to_read(pid, errno, err);
	memory->read = read_process;
	memory->is_live = true;
	memory->process.pid = (uint32_t)pid;
	pagemap_fd = open(proc_path(pid, "pagemap").text, O_RDONLY | O_CLOEXEC);
	added = add_mappings(memory, smaps, pagemap_fd);
	fclose(smaps);
	if (pagemap_fd >= 0)
		close(pagemap_fd);
	if (!added)
		return mt_fail_memory(err);
	if (!memory->extents.count)
		return mt_fail(err, ESRCH,
			       "process %d has no memory: it has exited, or is part of the kernel",
			       pid);
	/* Yama lets the mappings be listed, and refuses only this. */
	mt_memory_word(memory, memory->extents.items[0].address);
	return memory->error ? fail_to_read(pid, memory->error, err) : describe(memory, pid, err);
}
