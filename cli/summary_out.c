#include "cli/summary_out.h"

#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/units.h"
#include "capture/abi/shm.h"
#include "capture/collector/naming.h"
#include "cli/cli.h"
#include "cli/output.h"

/* Another process holds a name only while it copies its summary there. */
#define BUSY_WAIT_US 20000
#define BUSY_TRIES 3000

/* What is already under a name. */
enum occupant {
	OTHER_FILE, /* or none */
	OTHER_SUMMARY,
	SAME_SUMMARY,
	SIBLING, /* another summary, which a process of this launcher wrote */
};

/* The same for all processes that one launcher started in one go. 0 without a launcher. */
static uint64_t launch_id(void)
{
	static const char *const names[] = { "SLURM_JOB_ID",
					     "SLURM_STEP_ID",
					     "PMIX_NAMESPACE",
					     "OMPI_MCA_orte_precondition_transports",
					     "PMI_JOBID",
					     "PMI_KVSNAME",
					     "TORCHELASTIC_ERROR_FILE" };
	uint64_t hash = 0;

	if (mt_job_rank() < 0)
		return 0;
	for (size_t i = 0; i < MT_COUNT(names); i++) {
		const char *value = getenv(names[i]);
		/* torchrun's names a folder of the attempt, and then one of the rank. */
		const char *own = value ? strstr(value, "/attempt_") : NULL;

		if (value)
			hash = mt_hash(value, own ? (size_t)(own - value) : strlen(value), hash);
	}
	return (hash ? hash : mt_mix64((uint64_t)getppid())) | 1;
}

/* Of what the chosen parts were made from, and how their timestamps were read. */
static uint64_t digest_of(const struct mt_catalog *catalog)
{
	uint64_t digest = 0;

	for (size_t i = 0; i < catalog->parts.count; i++) {
		const struct mt_listed_part *part = &catalog->parts.items[i];

		if (part->chosen)
			digest += mt_mix64(part->identity + part->heading.batch) +
				  part->heading.body_bytes;
	}
	return digest;
}

static enum occupant occupant_of(const char *path, uint64_t digest)
{
	enum occupant occupant = OTHER_FILE;
	struct mt_catalog there = { 0 };
	struct mt_error ignored;
	struct stat info;

	if (strcmp(path, "-") != 0 && !stat(path, &info) && S_ISREG(info.st_mode) &&
	    !mt_catalog_add(&there, (struct mt_catalog_file){ path, -1, false }, &ignored) &&
	    !mt_catalog_choose(&there, &ignored) && there.parts.count) {
		const bool is_sibling =
			launch_id() && there.parts.items[0].heading.launch == launch_id();

		if (!is_sibling)
			occupant = OTHER_SUMMARY;
		else
			occupant = digest_of(&there) == digest ? SAME_SUMMARY : SIBLING;
	}
	mt_catalog_free(&there);
	return occupant;
}

/* Without a launcher, %r is the least rank of the input. */
static struct mt_origin who_writes(const struct mt_catalog *catalog)
{
	struct mt_origin who = { .pid = (uint32_t)getpid(), .rank = mt_job_rank() };
	const bool launched = who.rank != MT_NO_RANK;
	struct utsname system;

	if (!uname(&system))
		mt_copy_text(who.host, sizeof(who.host), system.nodename);
	for (size_t i = 0; !launched && catalog && i < catalog->parts.count; i++) {
		const int32_t rank = catalog->parts.items[i].heading.origins.items[0].rank;

		if (catalog->parts.items[i].chosen && (uint32_t)rank < (uint32_t)who.rank)
			who.rank = rank;
	}
	return who;
}

/* Another process of the launcher may have written a summary there, and that is read as an input.
 */
static int refuse_input(const struct mt_inputs *inputs, const char *path, enum occupant occupant,
			struct mt_error *err)
{
	if (occupant != OTHER_FILE || !mt_inputs_include(inputs, path))
		return 0;
	return mt_fail(err, EINVAL, "%s is an input; give -o another file",
		       strcmp(path, "-") ? path : "standard output");
}

int cli_summary_out_check(const struct mt_inputs *inputs, struct mt_error *err)
{
	const struct mt_origin who = who_writes(NULL);
	enum occupant occupant;
	struct mt_outfile file;
	char path[PATH_MAX];
	int ret = mt_output_name(cli_output.path, &who, false, path, err);

	/* Without a launcher's rank the name may yet change, and with one a sibling may be there.
	 */
	if (ret || (who.rank == MT_NO_RANK && strstr(cli_output.path, "%r")) ||
	    (who.rank != MT_NO_RANK && !access(path, F_OK)))
		return ret;
	occupant = occupant_of(path, 0);
	ret = refuse_input(inputs, path, occupant, err);
	if (ret || (!access(path, F_OK) && cli_output.force) || !strcmp(path, "-"))
		return ret;
	if (!stat(path, &(struct stat){ 0 }) && occupant == OTHER_FILE)
		return 0;
	ret = mt_outfile_open(&file, path, CLI_TRACE_MODE, who.rank != MT_NO_RANK, err);
	if (!ret)
		mt_outfile_discard(&file);
	return ret == -EBUSY ? 0 : ret;
}

static int write_file(const struct mt_catalog *catalog, struct mt_outfile *file,
		      struct mt_error *err)
{
	size_t processes = 0;
	uint64_t entries = 0;
	off_t bytes;
	int ret = isatty(file->fd) ?
			  mt_fail(err, EINVAL,
				  "a summary is binary; give -o a file or a pipe, not a terminal") :
			  mt_catalog_write(catalog, file->fd, file->path, launch_id(), err);

	if (ret) {
		mt_outfile_discard(file);
		return ret;
	}
	bytes = lseek(file->fd, 0, SEEK_CUR);
	ret = mt_outfile_commit(file, err);
	for (size_t i = 0; i < catalog->parts.count; i++) {
		const struct mt_listed_part *part = &catalog->parts.items[i];

		processes += part->chosen && part->heading.extent.entries;
		entries += part->chosen ? part->heading.extent.entries : 0;
	}
	if (!ret)
		cli_note("wrote %s: a summary of %s entr%s of %s process%s%s%s", file->path,
			 mt_show_count(entries).text, entries == 1 ? "y" : "ies",
			 mt_show_count(processes).text, processes == 1 ? "" : "es",
			 bytes > 0 ? ", in " : "",
			 bytes > 0 ? mt_show_bytes((double)bytes).text : "");
	return ret;
}

/* Returns 1 if a sibling's other summary has the name, and -EAGAIN if the name is being taken. */
static int write_as(const struct mt_catalog *catalog, const struct mt_inputs *inputs,
		    const char *path, struct mt_error *err)
{
	const bool launched = launch_id();
	const bool existed = !access(path, F_OK);
	enum occupant occupant;
	struct mt_outfile file;
	int ret = mt_outfile_claim(&file, path, CLI_TRACE_MODE, true, err);

	if (ret)
		return launched && ret == -EBUSY ? -EAGAIN : ret;
	/* With the claim held, nobody else can replace what is there. */
	occupant = file.is_pending ? occupant_of(path, digest_of(catalog)) : OTHER_FILE;
	ret = existed || !strcmp(path, "-") ? refuse_input(inputs, path, occupant, err) : 0;
	if (occupant == SAME_SUMMARY)
		cli_note("another process of this launcher has written the same summary to %s",
			 path);
	else if (occupant == SIBLING)
		ret = 1;
	else if (!ret && file.is_pending && !cli_output.force)
		ret = mt_fail(err, EEXIST, "%s exists; give --force to replace it", path);
	else if (!ret)
		return write_file(catalog, &file, err);
	mt_outfile_discard(&file);
	return ret;
}

static int write_when_free(const struct mt_catalog *catalog, const struct mt_inputs *inputs,
			   const char *path, struct mt_error *err)
{
	int ret, tries = 0;

	while ((ret = write_as(catalog, inputs, path, err)) == -EAGAIN && tries++ < BUSY_TRIES)
		usleep(BUSY_WAIT_US);
	return ret;
}

int cli_summary_out_write(const struct mt_catalog *catalog, const struct mt_inputs *inputs,
			  struct mt_error *err)
{
	const struct mt_origin who = who_writes(catalog);
	char given[PATH_MAX], path[PATH_MAX];
	int ret = mt_output_name(cli_output.path, &who, false, given, err);

	if (!ret)
		ret = write_when_free(catalog, inputs, given, err);
	for (enum mt_beside how = 0; ret > 0 && how < MT_BESIDE_COUNT; how++) {
		ret = mt_name_beside(given, &who, how, path, err);
		if (!ret && !how)
			cli_warn(
				"another process of this launcher has written another summary to %s; %%r in -o gives each a name of its own",
				given);
		if (!ret)
			ret = write_when_free(catalog, inputs, path, err);
	}
	return ret > 0 ? mt_fail(err, EEXIST, "%s exists; give -o another name", given) : ret;
}
