/* The input is a core file. Its records go through the join, as a reader's would. */
#include <sys/mman.h>
#include <unistd.h>

#include "capture/snapshot/snapshot.h"
#include "decode/pass.h"
#include "tests/fuzz/source.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static int put(void *pass, const struct mt_record *record, struct mt_error *err)
{
	fuzz_check(record);
	return mt_pass_push(pass, record, 1, err);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	const int fd = memfd_create("core", MFD_CLOEXEC);
	struct mt_origins origins = { 0 };
	struct mt_memory memory = { 0 };
	struct mt_pass *pass = NULL;
	struct mt_error err;

	if (fd < 0 || write(fd, bytes, size) != (ssize_t)size)
		abort();
	if (!mt_memory_of_core(&memory, fd, "input", &err) && !mt_pass_new(NULL, &pass, &err) &&
	    !mt_snapshot_take(&(struct mt_snapshot){ .origins = &origins, .put = put, .arg = pass },
			      &memory, &err))
		mt_pass_finish(pass, &err);
	mt_pass_free(pass);
	mt_origins_free(&origins);
	mt_memory_free(&memory);
	close(fd);
	return 0;
}
