/*
 * The values of a summary as bytes (docs/summary-format.md). One function both saves a structure
 * and loads it, so the two cannot differ: each call here takes the value to save, and returns it or
 * the value that was loaded. After a failure every value loads as 0.
 */
#ifndef MT_DECODE_CODEC_H
#define MT_DECODE_CODEC_H

#include "base/hist.h"
#include "decode/clock.h"
#include "trace/summary_file.h"

/* Counts and sums stay below this, so that those of all ranks can be added. */
#define MT_CODED_COUNT_MAX (UINT64_C(1) << 62)

/* All zero is ready to save. */
struct mt_codec {
	bool loading;
	int status; /* 0, -ENOMEM or -EBADMSG */
	struct mt_bytes out;
	const uint8_t *at, *end; /* what is left of the innermost group that is being loaded */
	int64_t later_ns; /* added to each time that is loaded */
};

struct mt_codec mt_codec_loading(const uint8_t *bytes, size_t size, int64_t later_ns);

/* Both return their condition. The first is for a value that cannot be, the second for memory. */
static inline bool mt_codec_check(struct mt_codec *codec, bool valid)
{
	if (!valid && !codec->status)
		codec->status = -EBADMSG;
	return valid;
}

static inline bool mt_codec_got(struct mt_codec *codec, bool allocated)
{
	if (!allocated && !codec->status)
		codec->status = -ENOMEM;
	return allocated;
}

/* A group may be shorter than its reader expects, and then continues with zeros, or longer. */
size_t mt_code_begin(struct mt_codec *codec);
void mt_code_end(struct mt_codec *codec, size_t group);
/* Passes over a whole group. */
void mt_code_skip(struct mt_codec *codec);

/* A compressed copy of a group's content, to load later. All zero is an empty one. */
struct mt_kept_group {
	uint8_t *bytes;
	uint32_t size, raw_size;
	int64_t later_ns;
};

/* Passes over a group, and keeps it. Returns a codec that loads it where it lies. */
struct mt_codec mt_code_keep(struct mt_codec *codec, struct mt_kept_group *kept);

static inline void mt_kept_group_free(struct mt_kept_group *kept)
{
	free(kept->bytes);
	*kept = (struct mt_kept_group){ 0 };
}

/* A codec that loads it. Release with free(codec.out.items). */
struct mt_codec mt_codec_of(const struct mt_kept_group *kept);

uint64_t mt_code_number(struct mt_codec *codec, uint64_t value, uint64_t most);
int64_t mt_code_signed(struct mt_codec *codec, int64_t value); /* within MT_TIME_LIMIT_NS */
int64_t mt_code_time(struct mt_codec *codec, int64_t ns); /* or MT_NO_TIME */
/* A time that is never MT_NO_TIME, as the step from *previous_ns, which then becomes it. */
int64_t mt_code_step(struct mt_codec *codec, int64_t ns, int64_t *previous_ns);
double mt_code_sum(struct mt_codec *codec, double value); /* not negative; it is rounded */
/* The length of a list, whose items take a byte or more each. */
size_t mt_code_length(struct mt_codec *codec, size_t length, size_t most);
void mt_code_text(struct mt_codec *codec, char *text, size_t size);
/* It is loaded into an empty histogram. */
void mt_code_hist(struct mt_codec *codec, struct mt_hist *hist);

void mt_code_counts(struct mt_codec *codec, uint64_t *const *counts, size_t count);
void mt_code_times(struct mt_codec *codec, int64_t *const *times_ns, size_t count);
void mt_code_lengths_ns(struct mt_codec *codec, int64_t *const *lengths_ns, size_t count);
void mt_code_flags(struct mt_codec *codec, bool *const *flags, size_t count); /* as one number */

/* An unsigned integer or an enum of any width, in place. */
#define MT_CODE(codec, member, most) \
	((member) = (__typeof__(member))mt_code_number(codec, (uint64_t)(member), most))

/* These take the addresses of any number of values. */
#define MT_CODE_EACH(function, type, codec, ...) \
	function(codec, (type *const[]){ __VA_ARGS__ }, MT_COUNT(((type *const[]){ __VA_ARGS__ })))
#define MT_CODE_COUNTS(codec, ...) MT_CODE_EACH(mt_code_counts, uint64_t, codec, __VA_ARGS__)
#define MT_CODE_TIMES(codec, ...) MT_CODE_EACH(mt_code_times, int64_t, codec, __VA_ARGS__)
#define MT_CODE_LENGTHS_NS(codec, ...) MT_CODE_EACH(mt_code_lengths_ns, int64_t, codec, __VA_ARGS__)
#define MT_CODE_FLAGS(codec, ...) MT_CODE_EACH(mt_code_flags, bool, codec, __VA_ARGS__)

#endif
