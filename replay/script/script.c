/* Each step is stored as a mask of the words that differ from the last step, then those words. */
#include "replay/script/script.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/out.h"
#include "base/outfile.h"

#define WORD_BYTES sizeof(uint32_t)
#define WORDS (sizeof(struct mt_step) / WORD_BYTES)
#define STORED_BYTES_MAX (sizeof(uint16_t) + sizeof(struct mt_step))
#define BUFFER_BYTES 16384

struct mt_script {
	int fd;
	bool reading;
	uint64_t file_bytes, read_bytes;
	size_t at, used;
	union {
		struct mt_step step;
		uint32_t words[WORDS];
	} last;
	uint8_t buffer[BUFFER_BYTES];
};

int mt_script_new(struct mt_script **script, struct mt_error *err)
{
	const int fd = mt_scratch_file(err);

	if (fd < 0)
		return fd;
	*script = calloc(1, sizeof(**script));
	if (!*script) {
		close(fd);
		return mt_fail_memory(err);
	}
	(*script)->fd = fd;
	return 0;
}

void mt_script_free(struct mt_script *script)
{
	if (script)
		close(script->fd);
	free(script);
}

static int drain(struct mt_script *script, struct mt_error *err)
{
	const int ret = mt_write_all(script->fd, script->buffer, script->used);

	if (ret)
		return mt_fail(err, -ret,
			       "cannot write the replay's scratch file: %s; "
			       "set TMPDIR to a folder with more room",
			       strerror(-ret));
	script->file_bytes += script->used;
	script->used = 0;
	return 0;
}

int mt_script_add(struct mt_script *script, const struct mt_step *step, struct mt_error *err)
{
	uint8_t *const start = script->buffer + script->used;
	uint8_t *to = start + sizeof(uint16_t);
	uint16_t mask = 0;

	for (size_t i = 0; i < WORDS; i++) {
		const uint32_t word = mt_le32((const uint8_t *)step + i * WORD_BYTES);

		if (word != script->last.words[i]) {
			mask |= (uint16_t)(1U << i);
			mt_put_le32(to, word);
			to += WORD_BYTES;
		}
	}
	mt_put_le16(start, mask);
	script->last.step = *step;
	script->used = (size_t)(to - script->buffer);
	return BUFFER_BYTES - script->used < STORED_BYTES_MAX ? drain(script, err) : 0;
}

uint64_t mt_script_bytes(const struct mt_script *script)
{
	return script->file_bytes + (script->reading ? 0 : script->used);
}

static int refill(struct mt_script *script, struct mt_error *err)
{
	const size_t left = script->used - script->at;
	const size_t wanted = MT_MIN(BUFFER_BYTES - left, script->file_bytes - script->read_bytes);
	ssize_t got;

	if (!wanted)
		return 0;
	memmove(script->buffer, script->buffer + script->at, left);
	do
		got = pread(script->fd, script->buffer + left, wanted, (off_t)script->read_bytes);
	while (got < 0 && errno == EINTR);
	if (got != (ssize_t)wanted)
		return mt_fail(err, EIO, "cannot read the replay's scratch file back: %s",
			       got < 0 ? strerror(errno) : "it is cut short");
	script->read_bytes += wanted;
	script->at = 0;
	script->used = left + wanted;
	return 0;
}

int mt_script_rewind(struct mt_script *script, struct mt_error *err)
{
	memset(&script->last, 0, sizeof(script->last));
	script->at = 0;
	if (!script->reading) {
		const int ret = drain(script, err);

		if (ret)
			return ret;
		script->reading = true;
		posix_fadvise(script->fd, 0, 0, POSIX_FADV_SEQUENTIAL);
	} else if (script->used == script->file_bytes) {
		return 0; /* all of it is in the buffer */
	}
	script->read_bytes = 0;
	script->used = 0;
	return refill(script, err);
}

int mt_script_read_ahead(struct mt_script *script, struct mt_error *err)
{
	return script->used - script->at < BUFFER_BYTES / 2 ? refill(script, err) : 0;
}

int mt_script_next(struct mt_script *script, const struct mt_step **step, struct mt_error *err)
{
	const uint8_t *from;

	if (mt_unlikely(script->used - script->at < STORED_BYTES_MAX)) {
		const int ret = refill(script, err);

		if (ret || script->at == script->used)
			return ret;
	}
	from = script->buffer + script->at + sizeof(uint16_t);
	for (uint32_t mask = mt_le16(script->buffer + script->at); mask; mask &= mask - 1) {
		script->last.words[__builtin_ctz(mask)] = mt_le32(from);
		from += WORD_BYTES;
	}
	script->at = (size_t)(from - script->buffer);
	*step = &script->last.step;
	return 1;
}
