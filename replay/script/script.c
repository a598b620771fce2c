/* Each step is stored as a mask of the words that differ from the last step, then those words. */
#include "replay/script/script.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#define WORD_BYTES sizeof(uint32_t)
#define WORDS (sizeof(struct mt_step) / WORD_BYTES)
#define STORED_BYTES_MAX (sizeof(uint16_t) + sizeof(struct mt_step))
#define BUFFER_BYTES 16384
#define EXTENTS_MAX 48

struct mt_script {
	struct mt_script_file *file;
	/* Their offsets in the file. Each is twice the last, so a long script is read in order. */
	uint64_t extents[EXTENTS_MAX];
	uint32_t extent_count;
	bool reading;
	uint64_t file_bytes, read_bytes;
	size_t at, used;
	union {
		struct mt_step step;
		uint32_t words[WORDS];
	} last;
	uint8_t buffer[BUFFER_BYTES];
};

struct mt_script *mt_script_new(struct mt_script_file *file)
{
	struct mt_script *script = calloc(1, sizeof(*script));

	if (script)
		script->file = file;
	return script;
}

/* Where a byte of the script lies in the file. Cuts *bytes to what follows it in that extent. */
static off_t locate(struct mt_script *script, uint64_t at, size_t *bytes)
{
	const uint32_t nth = 63 - (uint32_t)__builtin_clzll(at / BUFFER_BYTES + 1);
	const uint64_t extent_bytes = (uint64_t)BUFFER_BYTES << nth;
	const uint64_t within = at - (extent_bytes - BUFFER_BYTES);

	if (nth == script->extent_count)
		script->extents[script->extent_count++] =
			atomic_fetch_add(&script->file->end, extent_bytes);
	*bytes = MT_MIN(*bytes, extent_bytes - within);
	return (off_t)(script->extents[nth] + within);
}

/* Writes or reads the script's bytes from at on. Returns 0 or a negative errno. */
static int transfer(struct mt_script *script, uint8_t *bytes, size_t size, uint64_t at)
{
	while (size) {
		size_t piece = size;
		const off_t offset = locate(script, at, &piece);
		const ssize_t done = script->reading ?
					     pread(script->file->fd, bytes, piece, offset) :
					     pwrite(script->file->fd, bytes, piece, offset);

		if (done < 0 && errno == EINTR)
			continue;
		if (done <= 0)
			return done ? mt_negative(errno) : -ENODATA;
		bytes += done;
		at += (uint64_t)done;
		size -= (size_t)done;
	}
	return 0;
}

static int drain(struct mt_script *script, struct mt_error *err)
{
	const int ret = transfer(script, script->buffer, script->used, script->file_bytes);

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
	int ret;

	if (!wanted)
		return 0;
	memmove(script->buffer, script->buffer + script->at, left);
	ret = transfer(script, script->buffer + left, wanted, script->read_bytes);
	if (ret)
		return mt_fail(err, EIO, "cannot read the replay's scratch file back: %s",
			       strerror(-ret));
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
