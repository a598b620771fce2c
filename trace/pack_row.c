/* Turns a record into a row: its difference from the last row of its stream. */
#include "hw/plain_wqe.h"
#include "trace/data.h"
#include "trace/pack_state.h"
#include "trace/schema.h"

/* The hot path is compiled once for each kind of entry that is common. */
#define INLINE static inline __attribute__((always_inline))
#define APART static __attribute__((noinline))

typedef uint64_t words __attribute__((vector_size(MT_TILE_BYTES)));

/* Where one record goes. */
struct place {
	struct mt_pack_group *group;
	struct mt_pack_stream *stream;
	uint8_t *row;
	const uint8_t *kept;
	bool starts_stream;
};

/* likeness, of 25 bits, splits a queue's records further. A reader need not know how. */
INLINE bool find_place(struct mt_packer *packer, const struct mt_record *record, uint8_t kind,
		       uint32_t size, uint32_t likeness, struct place *place)
{
	const struct mt_pack_stream_name name = {
		(uint64_t)record->origin->index << 47 | (uint64_t)kind << 39 |
			(uint64_t)size << 25 | likeness,
		(uint64_t)record->number << 32 | record->generation,
	};
	const uint64_t hash =
		(name.shape + ((uint64_t)record->generation << 32)) * UINT64_C(0xd6e8feb86659fd93) +
		record->number * UINT64_C(0x9e3779b97f4a7c15);
	uint32_t *bucket = &packer->buckets[hash >> (64 - packer->bucket_bits)];
	struct mt_pack_stream *stream = mt_pack_stream_at(packer, *bucket);
	struct mt_pack_group *group = *mt_pack_recent_group(packer, kind, size);
	const size_t width = mt_row_bytes(size);

	if (mt_unlikely(!group || group->kind != kind || group->size != size ||
			group->records.at == group->records.end) &&
	    !(group = mt_pack_ready_group(packer, record)))
		return false;
	place->starts_stream = false;
	while (mt_unlikely(stream->name.shape != name.shape || stream->name.queue != name.queue)) {
		if (stream->next_at) {
			stream = mt_pack_stream_at(packer, stream->next_at);
			continue;
		}
		stream = mt_pack_new_stream(packer, record, name, bucket);
		if (!stream)
			return false;
		place->starts_stream = true;
	}
	place->group = group;
	place->stream = stream;
	place->row = mt_columns_add_row(&group->records);
	place->kept = group->kept[0];
	packer->order[0][packer->count] = (uint8_t)stream->id;
	packer->order[1][packer->count++] = (uint8_t)(stream->id >> 8);
	packer->spent_bytes += width;
	return true;
}

/*
 * Stores 16 bytes of a row as their difference from the stream's last. Rows are built in registers,
 * since a wide load of what narrow stores have just written stalls.
 */
INLINE void put_tile(const struct place *place, size_t at, mt_tile now)
{
	mt_tile *last = (mt_tile *)(place->stream->last + at);
	const mt_tile change = now - *last;

	*last = now & *(const mt_tile *)(place->kept + at);
	*(mt_tile *)(place->row + at) = change;
}

INLINE void put_data(const struct place *place, size_t at, mt_tile now)
{
	put_tile(place, sizeof(struct mt_row_head) + at, now);
}

INLINE mt_tile tile_of(uint64_t low, uint64_t high)
{
	return (mt_tile)(words){ low, high };
}

INLINE void put_head(struct mt_packer *packer, const struct place *place,
		     const struct mt_record *record, uint64_t position, bool zeroed,
		     uint8_t transforms)
{
#define IN_WORD(member, value) ((uint64_t)(value) << offsetof(struct mt_row_head, member) % 8 * 8)
	const uint32_t flags = (record->flags & MT_STORED_FLAGS) | (zeroed ? MT_PAYLOAD_ZEROED : 0);
	const uint64_t rest = IN_WORD(tid, record->tid) | IN_WORD(flags, flags) |
			      IN_WORD(qp_type, record->qp_type) | IN_WORD(transforms, transforms);
#undef IN_WORD
	uint64_t host_step = 0;

	if (flags & MT_HAS_HOST_TIME) {
		if (mt_unlikely(!packer->timed)) {
			packer->first_host_ns = packer->host_ns = record->host_ns;
			packer->timed = true;
		}
		host_step = mt_zigzag(record->host_ns - packer->host_ns);
		packer->host_ns = record->host_ns;
	}
	put_tile(place, offsetof(struct mt_row_head, host_step), tile_of(host_step, record->wr_id));
	put_tile(place, offsetof(struct mt_row_head, position), tile_of(position, rest));
}

INLINE int end_row(struct mt_packer *packer, const struct place *place)
{
	if (mt_unlikely(place->starts_stream) &&
	    !mt_pack_start_stream(packer, place->group, place->stream, place->row))
		return -ENOMEM;
	return (packer->count == MT_BLOCK_RECORDS_MAX) |
	       (packer->spent_bytes >= packer->budget_bytes);
}

/* The last 16 bytes of a CQE: its timestamp, and the word that has its signature. */
INLINE mt_tile transform_cqe(struct mt_pack_origin *origin, const uint8_t *cqe, uint8_t fold,
			     uint8_t *transforms)
{
	const uint64_t timestamp = mt_be64(cqe + MT_CQE_STAMP_AT);
	const uint64_t end = mt_le64(cqe + MT_CQE_STAMP_AT + 8);
	const uint8_t signature = cqe[MT_CQE_SIGNATURE_AT];
	uint8_t change = 0;

	/* A NIC's signature looks random, but the XOR of the whole entry only counts. */
	if (signature) {
		change = signature ^ fold ^ origin->fold;
		origin->fold = fold;
		*transforms |= MT_SIGNATURE_IS_FOLDED;
	}

	const uint64_t folded = end ^ (uint64_t)change << MT_CQE_SIGNATURE_AT % 8 * 8;

	if (mt_unlikely(mt_cqe_raw_opcode(cqe) > MT_CQE_RESP_SEND_INV))
		return tile_of(mt_le64(cqe + MT_CQE_STAMP_AT), folded);
	if (mt_unlikely(!origin->stamped)) {
		origin->first_timestamp = origin->timestamp = timestamp;
		origin->stamped = true;
	}

	const uint64_t step = mt_zigzag(timestamp - origin->timestamp);

	origin->timestamp = timestamp;
	*transforms |= MT_STAMP_IS_STEP;
	return tile_of(step, folded);
}

/* zeroed says that the entry had payload. If it is still in the first 32 bytes, it is left out. */
INLINE int add_cqe(struct mt_packer *packer, const struct mt_record *record, const uint8_t *entry,
		   uint32_t size, bool zeroed)
{
	const uint8_t *cqe = mt_cqe_half(entry, size);
	const size_t cqe_at = size - MT_CQE_BYTES;
	uint8_t transforms = 0;
	struct place place;

	if (!find_place(packer, record, MT_CQE, size,
			mt_cqe_qpn(cqe) << 1 | (mt_cqe_raw_opcode(cqe) == MT_CQE_REQ), &place))
		return -ENOMEM;

	const uint64_t wanted = !cqe_at && zeroed ? 0 : UINT64_MAX;
	const mt_tile *from = (const mt_tile *)cqe;
	const mt_tile a = from[0] & tile_of(wanted, wanted), b = from[1] & tile_of(wanted, wanted);
	const mt_tile c = from[2];
	const words sum = (words)(a ^ b ^ c ^ from[3]);
	const mt_tile d = transform_cqe(mt_pack_origin_at(packer, place.stream->origin_at), cqe,
					mt_word_fold(sum[0] ^ sum[1]), &transforms);

	place.kept = place.group->kept[transforms & MT_STAMP_IS_STEP];
	put_head(packer, &place, record, record->position, zeroed, transforms);
	for (size_t at = 0; at < cqe_at; at += MT_TILE_BYTES)
		put_data(&place, at, *(const mt_tile *)(entry + at));
	put_data(&place, cqe_at, a);
	put_data(&place, cqe_at + MT_TILE_BYTES, b);
	put_data(&place, cqe_at + 2 * MT_TILE_BYTES, c);
	put_data(&place, cqe_at + 3 * MT_TILE_BYTES, d);
	return end_row(packer, &place);
}

APART int add_short_cqe(struct mt_packer *packer, const struct mt_record *record)
{
	return add_cqe(packer, record, record->data, MT_CQE_BYTES,
		       !packer->keep_payload & (mt_cqe_format(record->data) == MT_CQE_SCATTER_32));
}

APART int add_long_cqe(struct mt_packer *packer, const struct mt_record *record)
{
	const size_t size = 2 * MT_CQE_BYTES;
	uint8_t *entry = memcpy(packer->copy, record->data, size);

	return add_cqe(packer, record, entry, size,
		       !packer->keep_payload && mt_cqe_zero_payload(entry, size));
}

/* The bytes from payload_at on are left out, and the immediate unless has_imm. */
INLINE int add_wqe(struct mt_packer *packer, const struct mt_record *record, const uint8_t *wqe,
		   size_t payload_at, bool has_imm, bool zeroed)
{
	static const uint32_t halves[] = { ~0U, ~0U, ~0U, ~0U, 0, 0, 0, 0 };
	const uint32_t size = record->size;
	const uint16_t index = mt_wqe_index(wqe);
	struct place place;

	if (!find_place(packer, record, MT_SEND_WQE, size, mt_wqe_op(wqe), &place))
		return -ENOMEM;

	struct mt_pack_stream *leader = mt_pack_stream_at(packer, place.stream->leader_at);
	const uint16_t change = htobe16(index ^ (uint16_t)(index - leader->next_index));
	const uint64_t position = record->position;

	leader->next_index = (uint16_t)(index + mt_wqe_blocks(wqe));
	put_head(packer, &place, record,
		 position ? position - (uint64_t)index * MT_WQE_BLOCK_BYTES : 0, zeroed,
		 position ? MT_POSITION_IS_RELATIVE : 0);
	put_data(&place, 0,
		 tile_of(mt_le64(wqe) ^ (uint64_t)change << 8,
			 mt_le64(wqe + 8) & (has_imm ? UINT64_MAX : UINT32_MAX)));
	for (size_t at = MT_TILE_BYTES; at < size; at += MT_TILE_BYTES) {
		const size_t wanted = MT_MIN(MT_MAX(payload_at, at) - at, MT_TILE_BYTES);

		put_data(&place, at,
			 *(const mt_tile *)(wqe + at) & *(const mt_tile *)((const uint8_t *)halves +
									   MT_TILE_BYTES - wanted));
	}
	return end_row(packer, &place);
}

APART int add_unusual_wqe(struct mt_packer *packer, const struct mt_record *record)
{
	if (!mt_record_size_ok(record->kind, record->size))
		return -EINVAL;

	uint8_t *wqe = memcpy(packer->copy, record->data, record->size);
	const bool zeroed =
		!packer->keep_payload && mt_wqe_zero_payload(wqe, record->size, record->qp_type);

	return add_wqe(packer, record, wqe, record->size, true, zeroed);
}

APART int add_send_wqe(struct mt_packer *packer, const struct mt_record *record)
{
	const struct mt_plain_wqe plain =
		mt_wqe_as_plain(record->data, record->size, record->qp_type);

	if (mt_unlikely(!plain.payload_at) || packer->keep_payload)
		return add_unusual_wqe(packer, record);
	return add_wqe(packer, record, record->data, plain.payload_at, plain.has_imm,
		       plain.payload_at < record->size);
}

APART int add_other(struct mt_packer *packer, const struct mt_record *record)
{
	const size_t wc_qpn_at = offsetof(struct mt_wc_data, qpn);
	const uint32_t size = record->size;
	const uint8_t *data = record->data;
	const bool has_qpn = record->kind == MT_VERBS_WC && size >= wc_qpn_at + 4;
	struct place place;

	if (!mt_record_size_ok(record->kind, size))
		return -EINVAL;
	if (!find_place(packer, record, record->kind, size,
			has_qpn ? mt_le32(data + wc_qpn_at) & 0xffffff : 0, &place))
		return -ENOMEM;
	if (size % MT_TILE_BYTES) {
		memset(packer->copy + size - size % MT_TILE_BYTES, 0, MT_TILE_BYTES);
		data = memcpy(packer->copy, data, size);
	}
	put_head(packer, &place, record, record->position, false, 0);
	for (size_t at = 0; at < size; at += MT_TILE_BYTES)
		put_data(&place, at, *(const mt_tile *)(data + at));
	return end_row(packer, &place);
}

int mt_packer_add(struct mt_packer *packer, const struct mt_record *record)
{
	if (record->kind == MT_SEND_WQE)
		return add_send_wqe(packer, record);
	if (record->kind == MT_CQE && record->size == MT_CQE_BYTES)
		return add_short_cqe(packer, record);
	if (record->kind == MT_CQE && record->size == 2 * MT_CQE_BYTES)
		return add_long_cqe(packer, record);
	return add_other(packer, record);
}
