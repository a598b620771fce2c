#include "decode/codec.h"

#include <zstd.h>

#include "trace/format.h"

#define NUMBER_BYTES_MAX 10

struct mt_codec mt_codec_loading(const uint8_t *bytes, size_t size, int64_t later_ns)
{
	return (struct mt_codec){ .loading = true,
				  .at = bytes,
				  .end = size ? bytes + size : bytes,
				  .later_ns = later_ns };
}

/* Seven bits a byte, the lowest first. Returns how many bytes that takes. */
static size_t put_number(uint8_t bytes[NUMBER_BYTES_MAX], uint64_t value)
{
	size_t used = 0;

	for (; value >= 0x80; value >>= 7)
		bytes[used++] = (uint8_t)(value | 0x80);
	bytes[used++] = (uint8_t)value;
	return used;
}

static uint64_t take_number(struct mt_codec *codec)
{
	uint64_t value = 0;

	if (codec->status || codec->at == codec->end)
		return 0;
	for (uint32_t shift = 0; shift < 64 && codec->at < codec->end; shift += 7) {
		const uint8_t byte = *codec->at++;

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	mt_codec_check(codec, false);
	return 0;
}

uint64_t mt_code_number(struct mt_codec *codec, uint64_t value, uint64_t most)
{
	struct mt_bytes *out = &codec->out;

	if (codec->loading) {
		value = take_number(codec);
		return mt_codec_check(codec, value <= most) ? value : 0;
	}
	if (mt_codec_got(codec, mt_vec_reserve(out, out->count + NUMBER_BYTES_MAX)))
		out->count += put_number(out->items + out->count, MT_MIN(value, most));
	return value;
}

size_t mt_code_length(struct mt_codec *codec, size_t length, size_t most)
{
	length = mt_code_number(codec, length, most);
	if (codec->loading && !mt_codec_check(codec, length <= (size_t)(codec->end - codec->at)))
		return 0;
	return MT_MIN(length, most);
}

/* In loading, group is how many bytes follow it in the group around it; in saving, its start. */
size_t mt_code_begin(struct mt_codec *codec)
{
	size_t size, after;

	if (!codec->loading)
		return codec->out.count;
	size = mt_code_length(codec, 0, SIZE_MAX);
	after = (size_t)(codec->end - codec->at) - size;
	if (after)
		codec->end -= after;
	return after;
}

void mt_code_end(struct mt_codec *codec, size_t group)
{
	struct mt_bytes *out = &codec->out;
	uint8_t size[NUMBER_BYTES_MAX];
	size_t used;

	if (codec->loading) {
		codec->at = codec->end;
		if (group)
			codec->end += group;
		return;
	}
	used = put_number(size, out->count - group);
	if (!mt_codec_got(codec, mt_vec_reserve(out, out->count + used)))
		return;
	memmove(out->items + group + used, out->items + group, out->count - group);
	memcpy(out->items + group, size, used);
	out->count += used;
}

void mt_code_skip(struct mt_codec *codec)
{
	mt_code_end(codec, mt_code_begin(codec));
}

struct mt_codec mt_code_keep(struct mt_codec *codec, struct mt_kept_group *kept)
{
	const size_t group = mt_code_begin(codec), size = (size_t)(codec->end - codec->at);
	const struct mt_codec in_place = mt_codec_loading(codec->at, size, codec->later_ns);
	uint8_t *room = malloc(ZSTD_compressBound(size));
	const size_t used =
		room ? ZSTD_compress(room, ZSTD_compressBound(size), codec->at, size, 1) : 0;

	kept->bytes = room && !ZSTD_isError(used) ? mt_memdup(room, used) : NULL;
	if (mt_codec_got(codec, kept->bytes))
		*kept = (struct mt_kept_group){ kept->bytes, (uint32_t)used, (uint32_t)size,
						codec->later_ns };
	free(room);
	mt_code_end(codec, group);
	return in_place;
}

struct mt_codec mt_codec_of(const struct mt_kept_group *kept)
{
	uint8_t *raw = kept->raw_size ? malloc(kept->raw_size) : NULL;
	const bool ok = !kept->raw_size || (raw && ZSTD_decompress(raw, kept->raw_size, kept->bytes,
								   kept->size) == kept->raw_size);
	struct mt_codec codec = mt_codec_loading(raw, ok ? kept->raw_size : 0, kept->later_ns);

	codec.out.items = raw;
	mt_codec_got(&codec, ok);
	return codec;
}

int64_t mt_code_signed(struct mt_codec *codec, int64_t value)
{
	return (int64_t)mt_unzigzag(mt_code_number(codec, mt_zigzag((uint64_t)mt_time_clamp(value)),
						   mt_zigzag(MT_TIME_LIMIT_NS)));
}

int64_t mt_code_time(struct mt_codec *codec, int64_t ns)
{
	const uint64_t coded = mt_code_number(
		codec, ns == MT_NO_TIME ? 0 : mt_zigzag((uint64_t)mt_time_clamp(ns)) + 1,
		mt_zigzag(MT_TIME_LIMIT_NS) + 1);

	return coded ? mt_time_shift((int64_t)mt_unzigzag(coded - 1), codec->later_ns) : MT_NO_TIME;
}

int64_t mt_code_step(struct mt_codec *codec, int64_t ns, int64_t *previous_ns)
{
	*previous_ns = mt_time_shift(*previous_ns,
				     mt_code_signed(codec, mt_time_clamp(ns) - *previous_ns));
	return mt_time_shift(*previous_ns, codec->later_ns);
}

double mt_code_sum(struct mt_codec *codec, double value)
{
	const double bounded = value > 0 ? MT_MIN(value, (double)MT_CODED_COUNT_MAX) : 0;

	return (double)mt_code_number(codec, (uint64_t)(bounded + 0.5), MT_CODED_COUNT_MAX);
}

void mt_code_text(struct mt_codec *codec, char *text, size_t size)
{
	struct mt_bytes *out = &codec->out;
	const size_t length =
		mt_code_length(codec, codec->loading ? 0 : strnlen(text, size - 1), size - 1);

	if (codec->loading)
		text[length] = '\0';
	if (!length)
		return;
	if (codec->loading) {
		memcpy(text, codec->at, length);
		codec->at += length;
	} else if (mt_codec_got(codec, mt_vec_reserve(out, out->count + length))) {
		memcpy(out->items + out->count, text, length);
		out->count += length;
	}
}

/* Counts from the least value's bucket up. A 0 is followed by how many buckets are empty. */
static void save_buckets(struct mt_codec *codec, const struct mt_hist *hist)
{
	uint32_t next = mt_hist_bucket(hist->min) >> hist->coarse, bucket;
	uint64_t count;

	for (uint32_t cursor = 0; mt_hist_next(hist, &cursor, &bucket, &count); next = bucket + 1) {
		if (bucket != next) {
			mt_code_number(codec, 0, 0);
			mt_code_number(codec, bucket - next, UINT32_MAX);
		}
		mt_code_number(codec, count, MT_CODED_COUNT_MAX);
	}
}

static void load_buckets(struct mt_codec *codec, struct mt_hist *hist, uint64_t left)
{
	const uint32_t last = mt_hist_bucket(hist->max) >> hist->coarse;
	uint32_t bucket = mt_hist_bucket(hist->min) >> hist->coarse;

	while (left && mt_codec_check(codec, !codec->status && bucket <= last)) {
		const uint64_t count = mt_code_number(codec, 0, left);
		const uint32_t step = count ? 1 : (uint32_t)mt_code_number(codec, 0, last);

		if (mt_codec_check(codec, step) && count)
			mt_codec_got(codec, mt_hist_put(hist, bucket, count));
		left -= count;
		bucket += step;
	}
}

void mt_code_hist(struct mt_codec *codec, struct mt_hist *hist)
{
	const uint64_t count = mt_code_number(codec, hist->count, MT_CODED_COUNT_MAX >> 16);

	if (!count)
		return;
	MT_CODE(codec, hist->coarse, MT_HIST_COARSE_MAX);
	MT_CODE(codec, hist->min, INT64_MAX);
	MT_CODE(codec, hist->max, INT64_MAX);
	hist->sum = mt_code_sum(codec, hist->sum);
	if (codec->loading)
		load_buckets(codec, hist, count);
	else
		save_buckets(codec, hist);
}

void mt_code_counts(struct mt_codec *codec, uint64_t *const *counts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		MT_CODE(codec, *counts[i], MT_CODED_COUNT_MAX);
}

void mt_code_times(struct mt_codec *codec, int64_t *const *times_ns, size_t count)
{
	for (size_t i = 0; i < count; i++)
		*times_ns[i] = mt_code_time(codec, *times_ns[i]);
}

void mt_code_lengths_ns(struct mt_codec *codec, int64_t *const *lengths_ns, size_t count)
{
	for (size_t i = 0; i < count; i++)
		*lengths_ns[i] = (int64_t)mt_code_number(codec, (uint64_t)MT_MAX(*lengths_ns[i], 0),
							 MT_TIME_LIMIT_NS);
}

void mt_code_flags(struct mt_codec *codec, bool *const *flags, size_t count)
{
	uint64_t bits = 0;

	for (size_t i = 0; i < count; i++)
		bits |= (uint64_t)*flags[i] << i;
	bits = mt_code_number(codec, bits, UINT64_MAX);
	for (size_t i = 0; i < count; i++)
		*flags[i] = bits >> i & 1;
}
