/*
 * A record is a header of 32 bits, with its slot and a bit for each 64-bit word of the slot that
 * changes. Each change is a byte that says where in the word it is, and the bytes to XOR there.
 * Data that is too long for a slot follows as it is. A slice ends with the size of the next one.
 */
#include "capture/spill.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/outfile.h"

/* For the slices of all files together. */
#define MEMORY_BYTES (16 << 20)
#define SLICE_BYTES_MIN 2048

#define WORD_BYTES sizeof(uint64_t)
#define RECORD_WORDS (sizeof(struct mt_record) / WORD_BYTES)
#define SLOT_WORDS (sizeof(struct mt_spill_slot) / WORD_BYTES)
#define HEADER_BYTES sizeof(uint32_t)
#define SLOT_BITS 2
#define END_OF_SLICE (UINT32_C(1) << 31)
/* With room to store a whole word at the end, and to end the slice. */
#define CODED_BYTES_MAX (2 * HEADER_BYTES + (SLOT_WORDS + 1) * (1 + WORD_BYTES))

_Static_assert(SLOT_WORDS + SLOT_BITS < 32, "a header has a bit for each word");
_Static_assert(MT_SPILL_SLOTS == 1 << SLOT_BITS, "a header can name each slot");

struct encoder {
	struct mt_spill_store *store;
	size_t slice_bytes;
	size_t slice_at; /* where the last slice starts */
	size_t first_slice_bytes; /* 0 while there is only one */
	uint32_t records;
	const struct mt_origin *last_origin;
	uint64_t last_host_ns;
	uint64_t slots[MT_SPILL_SLOTS][SLOT_WORDS];
};

static uint64_t load_word(const void *from)
{
	uint64_t word;

	memcpy(&word, from, sizeof(word));
	return word;
}

/* Stores count words in a slot, and their changes. Returns a bit for each that has one. */
static inline uint32_t take_words(uint64_t *slot, const uint8_t *words, size_t count,
				  uint64_t *changes)
{
	uint32_t changed = 0;

	for (size_t i = 0; i < count; i++) {
		const uint64_t word = load_word(words + i * WORD_BYTES);

		changes[i] = slot[i] ^ word;
		slot[i] = word;
		changed |= (uint32_t)(changes[i] != 0) << i;
	}
	return changed;
}

static uint8_t *put_change(uint8_t *out, uint64_t change)
{
	const uint32_t low_bytes = (uint32_t)__builtin_ctzll(change) / 8;
	const uint32_t spare_bytes = (uint32_t)__builtin_clzll(change) / 8 + low_bytes;

	*out = (uint8_t)(low_bytes << 3 | spare_bytes);
	mt_put_le64(out + 1, change >> low_bytes * 8);
	return out + 1 + WORD_BYTES - spare_bytes;
}

static bool fits_slot(const struct mt_record *record)
{
	return record->size <= MT_SPILL_DATA_BYTES && record->size % WORD_BYTES == 0;
}

static uint8_t *encode(struct encoder *encoder, const struct mt_record *record, uint8_t *out)
{
	const uint32_t nth = record->kind % MT_SPILL_SLOTS;
	uint64_t *slot = encoder->slots[nth], changes[SLOT_WORDS];
	uint32_t changed = take_words(slot, (const uint8_t *)record, RECORD_WORDS, changes);

	changed &= ~(UINT32_C(1) << offsetof(struct mt_record, data) / WORD_BYTES);
	if (mt_likely(fits_slot(record)))
		changed |= take_words(slot + RECORD_WORDS, record->data, record->size / WORD_BYTES,
				      changes + RECORD_WORDS)
			   << RECORD_WORDS;
	mt_put_le32(out, changed << SLOT_BITS | nth);
	out += HEADER_BYTES;
	for (; changed; changed &= changed - 1)
		out = put_change(out, changes[__builtin_ctz(changed)]);
	return mt_likely(fits_slot(record)) ? out : mempcpy(out, record->data, record->size);
}

static inline void decode(struct mt_spill *spill, const struct mt_record **record)
{
	const uint32_t header = mt_le32(spill->at);
	struct mt_spill_slot *slot = &spill->slots[header % MT_SPILL_SLOTS];
	const uint8_t *at = spill->at + HEADER_BYTES;

	for (uint32_t changed = header >> SLOT_BITS; changed; changed &= changed - 1) {
		uint8_t *word = (uint8_t *)slot + (size_t)__builtin_ctz(changed) * WORD_BYTES;
		const uint32_t spare_bytes = *at & 7;
		const uint64_t change = mt_le64(at + 1) & UINT64_MAX >> spare_bytes * 8;
		const uint64_t value = load_word(word) ^ change << (*at & ~7);

		memcpy(word, &value, sizeof(value));
		at += 1 + WORD_BYTES - spare_bytes;
	}
	slot->record.data = fits_slot(&slot->record) ? slot->data : at;
	spill->at = at + (fits_slot(&slot->record) ? 0 : slot->record.size);
	spill->records_left--;
	*record = &slot->record;
}

/* Leaves room at its end for the size of the next, and gives the one before it its own. */
static void end_slice(struct encoder *encoder)
{
	struct mt_spill_store *store = encoder->store;
	const size_t bytes = store->staged.count + HEADER_BYTES - encoder->slice_at;

	mt_put_le32(store->staged.items + store->staged.count, END_OF_SLICE);
	if (encoder->slice_at)
		mt_put_le32(store->staged.items + encoder->slice_at - HEADER_BYTES,
			    END_OF_SLICE | (uint32_t)bytes);
	else
		encoder->first_slice_bytes = bytes;
	encoder->slice_at = store->staged.count += HEADER_BYTES;
}

static int stage(struct encoder *encoder, const struct mt_spill_request *request,
		 const struct mt_record *record, struct mt_error *err)
{
	struct mt_spill_store *store = encoder->store;
	int ret = 1;

	store->staged.count = 0;
	while (ret == 1) {
		if (!mt_vec_reserve(&store->staged,
				    store->staged.count + CODED_BYTES_MAX + record->size))
			return mt_fail_memory(err);
		store->staged.count = (size_t)(encode(encoder, record,
						      store->staged.items + store->staged.count) -
					       store->staged.items);
		encoder->records++;
		encoder->last_origin = record->origin;
		encoder->last_host_ns = record->host_ns;
		if (store->staged.count - encoder->slice_at >= encoder->slice_bytes)
			end_slice(encoder);
		if (!mt_trace_records_held(request->trace) ||
		    (request->one_slice && encoder->slice_at))
			break;
		ret = request->source->next(request->source, &record, err);
	}
	if (store->staged.count > encoder->slice_at)
		end_slice(encoder);
	return ret < 0 && ret != -EAGAIN ? ret : 0;
}

static void give_up_part(struct mt_spill *spill, const struct mt_spill_store *store)
{
	/* It only saves disk, so it may fail. */
	if (spill->part_bytes)
		fallocate(store->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			  (off_t)spill->part_offset, (off_t)spill->part_bytes);
	spill->part_bytes = 0;
}

static bool write_part(struct mt_spill *spill, struct mt_spill_store *store, const uint8_t *bytes,
		       size_t size)
{
	struct mt_error ignored;

	if (!store->has_fd && !store->is_full) {
		store->fd = mt_scratch_file(&ignored);
		store->has_fd = store->fd >= 0;
	}
	if (store->is_full || !store->has_fd)
		return false;
	/* The room for growth is a hole until it is used. */
	if (size > spill->part_bytes) {
		give_up_part(spill, store);
		spill->part_offset = store->end;
		spill->part_bytes = MT_ROUND_UP(size + size / 4, 4096);
		store->end += spill->part_bytes;
	}
	spill->slice_offset = spill->part_offset;
	return pwrite(store->fd, bytes, size, (off_t)spill->part_offset) == (ssize_t)size;
}

/* What it held is lost. A change is loaded as a whole word, so there is room for one more. */
static bool make_room(struct mt_spill *spill, size_t bytes)
{
	bytes += WORD_BYTES;
	if (bytes > spill->memory_bytes || bytes < spill->memory_bytes / 4) {
		free(spill->memory);
		spill->memory_bytes = MT_ROUND_UP(bytes, 512);
		spill->memory = malloc(spill->memory_bytes);
	}
	if (!spill->memory)
		spill->memory_bytes = 0;
	spill->at = spill->memory;
	return spill->memory;
}

int mt_spill_block(struct mt_spill *spill, struct mt_spill_store *store,
		   const struct mt_spill_request *request, const struct mt_record **record,
		   struct mt_error *err)
{
	struct encoder encoder = {
		.store = store,
		.slice_bytes = MT_MAX(MEMORY_BYTES / request->files, SLICE_BYTES_MIN),
	};
	const int ret = stage(&encoder, request, *record, err);
	size_t kept_bytes = encoder.first_slice_bytes;

	if (ret)
		return ret;
	mt_trace_release_buffers(request->trace);
	if (kept_bytes < store->staged.count &&
	    !write_part(spill, store, store->staged.items + kept_bytes,
			store->staged.count - kept_bytes)) {
		store->is_full = true;
		spill->slice_offset = UINT64_MAX;
		kept_bytes = store->staged.count;
	}
	if (!make_room(spill, kept_bytes))
		return mt_fail_memory(err);
	memcpy(spill->memory, store->staged.items, kept_bytes);
	memset(spill->slots, 0, sizeof(spill->slots));
	spill->records_left = encoder.records;
	spill->last_origin = encoder.last_origin;
	spill->last_host_ns = encoder.last_host_ns;
	decode(spill, record);
	return 0;
}

static int next_slice(struct mt_spill *spill, const struct mt_spill_store *store,
		      struct mt_error *err)
{
	const size_t bytes = mt_le32(spill->at) & ~END_OF_SLICE;

	if (spill->slice_offset == UINT64_MAX) {
		spill->at += HEADER_BYTES;
		return 0;
	}
	if (!make_room(spill, bytes))
		return mt_fail_memory(err);
	if (pread(store->fd, spill->memory, bytes, (off_t)spill->slice_offset) != (ssize_t)bytes)
		return mt_fail(err, EIO, "cannot read a scratch file in TMPDIR back");
	spill->slice_offset += bytes;
	return 0;
}

int mt_spill_next(struct mt_spill *spill, const struct mt_spill_store *store,
		  const struct mt_record **record, struct mt_error *err)
{
	const int ret =
		mt_unlikely(mt_le32(spill->at) & END_OF_SLICE) ? next_slice(spill, store, err) : 0;

	if (mt_unlikely(ret))
		return ret;
	decode(spill, record);
	return 1;
}

void mt_spill_free(struct mt_spill *spill, const struct mt_spill_store *store)
{
	give_up_part(spill, store);
	free(spill->memory);
	spill->memory = NULL;
	spill->memory_bytes = spill->records_left = 0;
}

void mt_spill_store_free(struct mt_spill_store *store)
{
	mt_block_buffers_free(&store->spare_buffers);
	free(store->staged.items);
	if (store->has_fd)
		close(store->fd);
}
