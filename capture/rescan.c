#include "capture/rescan.h"

#include "capture/repeats.h"
#include "hw/cqe.h"

#define ERRORS_MAX 200000
/* The half of a CQE that never holds payload. */
#define CQE_KEY_BYTES 32

struct rescan {
	struct mt_origins origins;
	struct mt_stream *stream;
	struct mt_source *source;
	const struct mt_origin *last_origin;
	uint64_t origin_key; /* of last_origin */
};

static void rescan_open(struct rescan *rescan, const struct mt_inputs *inputs, uint32_t file)
{
	const struct mt_source_context context = mt_inputs_context(inputs, file, &rescan->origins);
	struct mt_error err;

	*rescan = (struct rescan){ 0 };
	if (mt_inputs_stream(inputs, file, NULL, &rescan->stream, &err) ||
	    mt_input_open(rescan->stream, &context, &rescan->source, &err))
		rescan->source = NULL;
}

static const struct mt_record *rescan_next(struct rescan *rescan)
{
	const struct mt_record *record;
	struct mt_error err;

	if (!rescan->source || rescan->source->next(rescan->source, &record, &err) != 1)
		return NULL;
	if (record->origin != rescan->last_origin)
		rescan->origin_key = mt_rescan_origin_key(record->origin);
	rescan->last_origin = record->origin;
	return record;
}

/* The hash of the next entry of an origin, or with 0 of any log or capture. False at the end. */
static bool next_hash(struct rescan *rescan, uint64_t origin, uint64_t *hash)
{
	const struct mt_record *record;

	while ((record = rescan_next(rescan))) {
		if (mt_rescan_compares(record) && mt_origin_is_imported(record->origin) &&
		    (!origin || rescan->origin_key == origin)) {
			*hash = mt_rescan_entry_hash(record);
			return true;
		}
	}
	return false;
}

static void rescan_close(struct rescan *rescan)
{
	if (rescan->source)
		rescan->source->close(rescan->source);
	mt_stream_close(rescan->stream);
	mt_origins_free(&rescan->origins);
}

uint64_t mt_rescan_origin_key(const struct mt_origin *origin)
{
	return mt_hash(origin, offsetof(struct mt_origin, index), 0) | 1;
}

uint64_t mt_rescan_entry_hash(const struct mt_record *record)
{
	const struct mt_origin *origin = record->origin;
	const uint64_t fields[] = {
		mt_hash(origin->host, strlen(origin->host), origin->pid),
		mt_hash(origin->device, strlen(origin->device), (uint32_t)origin->rank),
		(uint64_t)origin->run << 8 | record->kind,
		record->number,
		record->position,
		record->flags & MT_HAS_HOST_TIME ? record->host_ns : 0,
	};
	uint8_t data[MT_RECORD_BYTES_MAX];
	const size_t size = MT_MIN(record->size, sizeof(data));

	if (size)
		memcpy(data, record->data, size);
	if (record->kind == MT_CQE)
		mt_cqe_zero_payload(data, size);
	else if (record->kind == MT_SEND_WQE)
		mt_wqe_zero_payload(data, size, record->qp_type);
	return mt_hash(data, size, mt_hash(fields, sizeof(fields), 0));
}

static void digest_add(struct mt_digest *digest, uint64_t hash)
{
	digest->hash = mt_mix64(digest->hash) + hash;
	digest->entries++;
}

static struct mt_digest *digest_of(struct mt_digests *digests, uint64_t origin)
{
	struct mt_digest *digest = mt_map_get(&digests->by_origin, origin, 0);

	if (digest)
		return digest;
	digest = calloc(1, sizeof(*digest));
	if (digest && mt_map_put(&digests->by_origin, origin, 0, digest))
		return digest;
	free(digest);
	return NULL;
}

void mt_rescan_digests(const struct mt_inputs *inputs, uint32_t file, struct mt_digests *digests)
{
	const struct mt_record *record;
	struct rescan rescan;

	digests->is_read = true;
	rescan_open(&rescan, inputs, file);
	while ((record = rescan_next(&rescan))) {
		struct mt_digest *digest = mt_origin_is_imported(record->origin) ?
						   digest_of(digests, rescan.origin_key) :
						   NULL;

		if (digest && mt_rescan_compares(record))
			digest_add(digest, mt_rescan_entry_hash(record));
		else if (digest && mt_is_filter_loss(record))
			digests->any_filtered = digest->is_filtered = true;
	}
	rescan_close(&rescan);
}

bool mt_rescan_starts_with(const struct mt_inputs *inputs, struct mt_sequence sequence,
			   const struct mt_digest *start)
{
	struct mt_digest found = { 0 };
	struct rescan rescan;
	uint64_t hash;

	rescan_open(&rescan, inputs, sequence.file);
	while (found.entries < start->entries && next_hash(&rescan, sequence.origin, &hash))
		digest_add(&found, hash);
	rescan_close(&rescan);
	return found.entries == start->entries && found.hash == start->hash;
}

bool mt_rescan_contains(const struct mt_inputs *inputs, uint32_t file, struct mt_sequence part)
{
	struct rescan of_whole, of_part;
	uint64_t wanted, hash = 0;
	bool found = true;

	rescan_open(&of_whole, inputs, file);
	rescan_open(&of_part, inputs, part.file);
	while (found && next_hash(&of_part, part.origin, &wanted)) {
		do
			found = next_hash(&of_whole, 0, &hash);
		while (found && hash != wanted);
	}
	rescan_close(&of_whole);
	rescan_close(&of_part);
	return found;
}

static uint64_t hash_error(const struct mt_record *record)
{
	return mt_hash(record->data + record->size - CQE_KEY_BYTES, CQE_KEY_BYTES, 0);
}

/* Without its domain, which a log may leave out. 0 if it is not known. */
static uint64_t hash_host(const struct mt_origin *origin)
{
	return origin->host[0] ? mt_hash(origin->host, strcspn(origin->host, "."), 0) : 0;
}

void mt_rescan_errors(const struct mt_inputs *inputs, uint32_t file, struct mt_map *errors)
{
	const struct mt_record *record;
	struct mt_completion completion;
	struct rescan rescan;

	rescan_open(&rescan, inputs, file);
	while (errors->count < ERRORS_MAX && (record = rescan_next(&rescan))) {
		if (record->kind != MT_CQE || mt_origin_is_imported(record->origin) ||
		    !mt_cqe_is_error(mt_cqe_half(record->data, record->size)))
			continue;
		/* libmlx5 dumps no flush, and they are many. */
		mt_cqe_decode(mt_cqe_half(record->data, record->size), &completion);
		if (completion.status != MT_STATUS_FLUSH &&
		    (!mt_map_put(errors, hash_error(record), hash_host(record->origin), errors) ||
		     !mt_map_put(errors, hash_error(record), 0, errors)))
			break;
	}
	rescan_close(&rescan);
}

bool mt_rescan_has_error(const struct mt_map *errors, const struct mt_record *dump)
{
	return mt_map_get(errors, hash_error(dump), hash_host(dump->origin));
}
