/* The scripts of all lanes. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/outfile.h"
#include "base/vec.h"
#include "replay/script/script.h"

int mt_scripts_new(struct mt_scripts *scripts, size_t lanes, struct mt_error *err)
{
	const struct mt_script_file file = { .fd = mt_scratch_file(err) };

	if (file.fd < 0)
		return file.fd;
	posix_fadvise(file.fd, 0, 0, POSIX_FADV_SEQUENTIAL);
	scripts->file = mt_memdup(&file, sizeof(file));
	if (!scripts->file) {
		close(file.fd);
		return mt_fail_memory(err);
	}
	scripts->of_lane = calloc(lanes + 1, sizeof(struct mt_script *));
	if (!scripts->of_lane)
		return mt_fail_memory(err);
	for (; scripts->count < lanes; scripts->count++) {
		scripts->of_lane[scripts->count] = mt_script_new(scripts->file);
		if (!scripts->of_lane[scripts->count])
			return mt_fail_memory(err);
	}
	return 0;
}

void mt_scripts_free(struct mt_scripts *scripts)
{
	for (size_t i = 0; i < scripts->count; i++)
		free(scripts->of_lane[i]);
	if (scripts->file)
		close(scripts->file->fd);
	free(scripts->file);
	free(scripts->of_lane);
	*scripts = (struct mt_scripts){ 0 };
}
