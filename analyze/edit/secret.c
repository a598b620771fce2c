#include "analyze/edit/secret.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/out.h"

#define FILE_BYTES_MAX 4096

int mt_secret_draw(uint8_t secret[MT_SECRET_BYTES], struct mt_error *err)
{
	if (getrandom(secret, MT_SECRET_BYTES, 0) != MT_SECRET_BYTES)
		return mt_fail_errno(err, "cannot get random bytes");
	return 0;
}

/* A failure shows when the file is made. */
static void make_folders(char *path)
{
	for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(path, 0700);
		*slash = '/';
	}
}

/* Several ranks may come here at once. Each links a whole file, and the first link stands. */
static int create(const char *path, struct mt_error *err)
{
	uint8_t secret[MT_SECRET_BYTES];
	char draft[PATH_MAX + 8];
	int fd, ret = mt_secret_draw(secret, err);

	if (ret)
		return ret;
	snprintf(draft, sizeof(draft), "%s.XXXXXX", path);
	make_folders(draft);
	fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0)
		return mt_fail_errno(err, "cannot create the scrub key %s", path);
	if (mt_write_all(fd, secret, sizeof(secret)) || fsync(fd) ||
	    (link(draft, path) && errno != EEXIST))
		ret = mt_fail_errno(err, "cannot write the scrub key %s", path);
	close(fd);
	unlink(draft);
	return ret;
}

int mt_secret_load(const char *path, uint8_t secret[MT_SECRET_BYTES], struct mt_error *err)
{
	uint8_t bytes[FILE_BYTES_MAX];
	int ret = access(path, F_OK) && errno == ENOENT ? create(path, err) : 0;
	size_t size;
	FILE *file;

	if (ret)
		return ret;
	file = fopen(path, "re");
	if (!file)
		return mt_fail_errno(err, "cannot open the scrub key %s", path);
	size = fread(bytes, 1, sizeof(bytes), file);
	fclose(file);
	if (size < MT_SECRET_BYTES)
		return mt_fail(err, EINVAL, "the scrub key %s is not a file of %d bytes or more",
			       path, MT_SECRET_BYTES);
	/* Every byte counts, so a long phrase will do as well as random bytes. */
	for (size_t half = 0; half < 2; half++)
		mt_put_le64(secret + 8 * half,
			    mt_keyed_hash((const uint8_t[MT_SECRET_BYTES]){ (uint8_t)half }, bytes,
					  size));
	return 0;
}
