/* Every record is built anew from zeros, so a byte that no table describes cannot get through. */
#include "analyze/edit/scrub.h"

#include "decode/replay_mark.h"
#include "hw/cqe.h"
#include "trace/schema.h"

#define UNIT MT_WQE_UNIT_BYTES
#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
/* An MR from 0 that is this long is all of memory, as with implicit on-demand paging. */
#define WHOLE_SPACE_BYTES (UINT64_C(1) << 44)

void mt_scrubber_init(struct mt_scrubber *scrubber, const uint8_t secret[MT_SECRET_BYTES])
{
	memset(scrubber, 0, sizeof(*scrubber));
	mt_pseudonyms_init(&scrubber->names, secret);
}

void mt_scrubber_free(struct mt_scrubber *scrubber)
{
	mt_origins_free(&scrubber->origins);
	free(scrubber->by_input_origin.items);
}

/* Keys and immediates share one mapping, since a verbs record holds either in one member. */
static uint64_t scrub_value(struct mt_pseudonyms *names, enum mt_privacy privacy, uint64_t value,
			    size_t bytes)
{
	switch (privacy) {
	case MT_PUBLIC:
		return value;
	case MT_ADDRESS:
		return mt_pseudo_address(names, value);
	case MT_KEY:
	case MT_VALUE:
		return mt_pseudo_number(names, value, (uint32_t)bytes * 8);
	case MT_IDENTITY:
		/* A LID has 16 bits, whatever holds it. */
		return mt_pseudo_number(names, value, bytes < 8 ? 16 : 64);
	default:
		return 0;
	}
}

static void scrub_field(struct mt_pseudonyms *names, const struct mt_field *field,
			const uint8_t *from, uint8_t *to)
{
	if (field->style != MT_BYTES) {
		mt_field_set(field, to,
			     scrub_value(names, field->privacy, mt_field_get(field, from),
					 field->bytes));
	} else if (field->privacy == MT_IDENTITY) {
		memcpy(to + field->at, from + field->at, field->bytes);
		mt_pseudo_bytes(names, to + field->at, field->bytes);
	}
}

static void scrub_cqe(struct mt_scrubber *scrubber, const struct mt_record *record)
{
	const uint8_t *from = mt_cqe_half(record->data, record->size);
	uint8_t *to = scrubber->data + record->size - MT_CQE_BYTES;
	struct mt_completion completion;

	mt_cqe_decode(from, &completion);
	for (const struct mt_field *field = mt_cqe_fields; field->name; field++)
		if (mt_field_valid(field, completion.traits))
			scrub_field(&scrubber->names, field, from, to);
	mt_cqe_zero_payload(scrubber->data, record->size);
}

static void scrub_segment(struct mt_scrubber *scrubber, const struct mt_record *record,
			  const struct mt_work *work, enum mt_segment segment, size_t at)
{
	for (const struct mt_field *field = mt_wqe_fields; field->name; field++)
		if (field->segment == segment && mt_field_valid(field, work->traits))
			scrub_field(&scrubber->names, field, record->data + at,
				    scrubber->data + at);
}

static void scrub_send_wqe(struct mt_scrubber *scrubber, const struct mt_record *record)
{
	struct mt_wqe_layout layout;
	struct mt_work work;
	size_t at;

	mt_send_wqe_decode(record->data, record->size, (enum mt_qp_type)record->qp_type, &work,
			   &layout);
	/*
	 * Its other bytes may be anything, payload too. Without them it is still seen as malformed.
	 */
	if (work.traits & MT_WQE_MALFORMED) {
		scrub_segment(scrubber, record, &work, MT_SEG_CTRL, 0);
		scrubber->record.size = UNIT;
		return;
	}
	for (enum mt_segment segment = MT_SEG_CTRL; segment < MT_SEG_POINTER; segment++)
		if (layout.at[segment] != MT_NO_SEGMENT)
			scrub_segment(scrubber, record, &work, segment, layout.at[segment]);
	for (at = MT_MIN(layout.at[MT_SEG_POINTER], layout.at[MT_SEG_INLINE]); at < record->size;) {
		const uint32_t word = mt_be32(record->data + at);
		const bool is_inline = word >> 31;

		scrub_segment(scrubber, record, &work, is_inline ? MT_SEG_INLINE : MT_SEG_POINTER,
			      at);
		at += is_inline ? MT_ROUND_UP((size_t)(word & INT32_MAX) + 4, UNIT) : UNIT;
	}
}

static void scrub_recv_wqe(struct mt_scrubber *scrubber, const struct mt_record *record)
{
	struct mt_wqe_layout layout;
	struct mt_work work;
	size_t at = 0;

	mt_recv_wqe_decode(record->data, record->size, record->kind == MT_SRQ_WQE, &work, &layout);
	if (layout.at[MT_SEG_SRQ_LINK] != MT_NO_SEGMENT) {
		scrub_segment(scrubber, record, &work, MT_SEG_SRQ_LINK, at);
		at += UNIT;
	}
	for (uint32_t i = 0; i < work.sge_count; i++, at += UNIT)
		scrub_segment(scrubber, record, &work, MT_SEG_POINTER, at);
	if (at + UNIT <= record->size)
		mt_put_be32(scrubber->data + at + 4, MT_TERMINATOR_LKEY);
}

static void scrub_array(struct mt_pseudonyms *names, const struct mt_member *member,
			const uint8_t *from, uint8_t *to)
{
	if (member->style == MT_TEXT && member->privacy == MT_PUBLIC) {
		mt_copy_text((char *)to, member->bytes, (const char *)from);
	} else if (member->style == MT_BYTES && member->privacy == MT_IDENTITY) {
		memcpy(to, from, member->bytes);
		mt_pseudo_bytes(names, to, member->bytes);
	}
}

static void scrub_members(struct mt_pseudonyms *names, const struct mt_schema *schema,
			  const uint8_t *from, uint8_t *to)
{
	for (const struct mt_member *member = schema->members; member->name; member++) {
		uint64_t value;

		if (member->shape == MT_ARRAY)
			scrub_array(names, member, from + member->at, to + member->at);
		if (member->shape == MT_FRAMES && !mt_all_zero(from + member->at, member->bytes))
			mt_put_le64(to + member->at + sizeof(uint64_t),
				    mt_keyed_hash(names->secret, from + member->at, member->bytes));
		if (member->shape != MT_UNSIGNED && member->shape != MT_SIGNED)
			continue;
		value = scrub_value(names, member->privacy, mt_member_get(member, from),
				    member->bytes);
		memcpy(to + member->at, &value, member->bytes);
	}
}

static bool is_made_of(const char *text, const char *characters)
{
	return *text && !text[strspn(text, characters)];
}

/* How much of a setting is a version: what follows the numbers may be a site's own name. */
static size_t version_length(const struct mt_info_data *setting)
{
	static const struct {
		const char *name, *prefix;
	} versions[] = { { "kernel", "" },
			 { "mlx5trace", "" },
			 { "numa_nic", "" },
			 { "numa_threads", "" },
			 { "numa_buffers", "" },
			 { "libibverbs", "libibverbs.so." },
			 { "libmlx5", "libmlx5.so." } };

	for (size_t i = 0; i < MT_COUNT(versions); i++) {
		const size_t length = strlen(versions[i].prefix);

		if (!strcmp(setting->name, versions[i].name) &&
		    !strncmp(setting->value, versions[i].prefix, length))
			return length + strspn(setting->value + length, DIGITS ".");
	}
	return 0;
}

/* Versions and counters are what a vendor asks for first. A counter's name is the kernel's. */
static bool scrub_info(const struct mt_info_data *from, struct mt_info_data *to)
{
	const bool counter =
		from->topic == MT_INFO_COUNTER_BEFORE || from->topic == MT_INFO_COUNTER_AFTER;
	size_t length = 0;

	if (counter && is_made_of(from->name, LETTERS DIGITS))
		length = strspn(from->value, DIGITS);
	else if (from->topic == MT_INFO_SETTING)
		length = version_length(from);
	mt_copy_text(to->name, sizeof(to->name), from->name);
	memcpy(to->value, from->value, length);
	return length;
}

static void scrub_sges(struct mt_pseudonyms *names, const struct mt_wr_data *from,
		       struct mt_wr_data *to)
{
	for (uint32_t i = 0; i < MT_MIN(from->sge_count, MT_WR_SGE_MAX); i++)
		to->sges[i] = (struct mt_sge){
			.addr = mt_pseudo_address(names, from->sges[i].addr),
			.length = from->sges[i].length,
			.lkey = (uint32_t)mt_pseudo_number(names, from->sges[i].lkey, 32),
		};
}

union data {
	uint8_t bytes[MT_RECORD_BYTES_MAX];
	struct mt_wr_data wr;
	struct mt_wire_message_data message;
	struct mt_mr_data mr;
	struct mt_info_data info;
};

/* What the schema cannot say. False if the record is to be left out. */
static bool scrub_rest(struct mt_pseudonyms *names, uint8_t kind, const union data *from,
		       union data *to)
{
	switch (kind) {
	case MT_VERBS_SEND:
	case MT_VERBS_RECV:
	case MT_VERBS_SRQ_RECV:
		scrub_sges(names, &from->wr, &to->wr);
		if (!from->wr.remote_addr && !from->wr.rkey)
			to->wr.remote_addr = 0;
		return true;
	case MT_WIRE_MESSAGE:
		if (!from->message.remote_addr && !from->message.rkey)
			to->message.remote_addr = 0;
		return true;
	case MT_MR:
		if (!from->mr.addr && from->mr.length >= WHOLE_SPACE_BYTES)
			to->mr.addr = 0;
		return true;
	case MT_INFO:
		return scrub_info(&from->info, &to->info);
	default:
		return kind != MT_MODULE;
	}
}

static bool scrub_structure(struct mt_scrubber *scrubber, const struct mt_record *record)
{
	const struct mt_schema *schema = mt_schema_of(record->kind);
	union data from, to;

	if (!schema || !schema->bytes)
		return false;
	mt_record_get(record, &from, schema->bytes);
	memset(&to, 0, schema->bytes);
	scrub_members(&scrubber->names, schema, from.bytes, to.bytes);
	if (!scrub_rest(&scrubber->names, record->kind, &from, &to))
		return false;
	memcpy(scrubber->data, &to, schema->bytes);
	mt_record_set(&scrubber->record, scrubber->data, schema->bytes);
	return true;
}

/* The names that drivers give tell nothing. Any other may be an administrator's. */
static bool is_driver_name(const char *device)
{
	static const char *const prefixes[] = { "mlx5_", "mlx5_bond_", "mlx5_sim", "rxe", "efa_" };

	for (size_t i = 0; i < MT_COUNT(prefixes); i++)
		if (!strncmp(device, prefixes[i], strlen(prefixes[i])) &&
		    is_made_of(device + strlen(prefixes[i]), DIGITS))
			return true;
	return false;
}

static int scrub_origin(struct mt_scrubber *scrubber, const struct mt_origin *origin,
			struct mt_error *err)
{
	const struct mt_origin **known;
	struct mt_origin like;
	int ret = 0;

	if (!mt_vec_reserve(&scrubber->by_input_origin, (size_t)origin->index + 1))
		return mt_fail_memory(err);
	known = &scrubber->by_input_origin.items[origin->index];
	if (!*known) {
		like = *origin;
		mt_pseudo_name(&scrubber->names, "host", like.host, sizeof(like.host));
		if (!is_driver_name(like.device))
			mt_pseudo_name(&scrubber->names, "device", like.device,
				       sizeof(like.device));
		like.instance = mt_pseudo_number(&scrubber->names, like.instance, 64);
		ret = mt_origins_intern(&scrubber->origins, &like, known, err);
	}
	scrubber->record.origin = *known;
	return ret;
}

/* A replay's marks stay, and no other wr_id may come to look like one. */
static uint64_t scrub_wr_id(struct mt_pseudonyms *names, uint64_t wr_id)
{
	const uint64_t own = (UINT64_C(1) << MT_REPLAY_TAG_SHIFT) - 1;

	if (mt_is_replay_wr_id(wr_id))
		return (wr_id & ~own) | mt_pseudo_number(names, wr_id & own, MT_REPLAY_TAG_SHIFT);
	do
		wr_id = mt_pseudo_number(names, wr_id, 64);
	while (mt_is_replay_wr_id(wr_id));
	return wr_id;
}

static bool scrub_data(struct mt_scrubber *scrubber, const struct mt_record *record)
{
	memset(scrubber->data, 0, record->size);
	switch (record->kind) {
	case MT_CQE:
		scrub_cqe(scrubber, record);
		return true;
	case MT_SEND_WQE:
		if (record->position)
			scrubber->record.position =
				mt_pseudo_address(&scrubber->names, record->position);
		scrub_send_wqe(scrubber, record);
		return true;
	case MT_RECV_WQE:
	case MT_SRQ_WQE:
		scrub_recv_wqe(scrubber, record);
		return true;
	default:
		return scrub_structure(scrubber, record);
	}
}

int mt_scrub(struct mt_scrubber *scrubber, const struct mt_record *record,
	     const struct mt_record **scrubbed, struct mt_error *err)
{
	int ret;

	*scrubbed = NULL;
	scrubber->record = *record;
	scrubber->record.data = scrubber->data;
	if (!mt_record_size_ok(record->kind, record->size) || !scrub_data(scrubber, record))
		return 0;
	scrubber->unreliable += !!(record->flags & MT_UNRELIABLE);
	scrubber->record.wr_id = scrub_wr_id(&scrubber->names, record->wr_id);
	if (record->kind == MT_MR && record->number != MT_NO_NUMBER)
		scrubber->record.number =
			(uint32_t)mt_pseudo_number(&scrubber->names, record->number, 32);
	ret = scrub_origin(scrubber, record->origin, err);
	if (!ret)
		*scrubbed = &scrubber->record;
	return ret;
}
