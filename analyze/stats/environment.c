#include "analyze/stats/environment.h"

#include <infiniband/verbs.h>
#include <stdio.h>

#include "base/units.h"
#include "decode/path_class.h"

/* The facts that requests show too. */
#define SERVICE_LEVEL "qp_service_level"
#define TRAFFIC_CLASS "qp_traffic_class"
#define PKEY "qp_pkey"

static bool add_value(struct mt_fact *fact, const char *value)
{
	uint32_t at = 0;

	while (at < fact->count && strcmp(fact->values[at], value) < 0)
		at++;
	if (at < fact->count && !strcmp(fact->values[at], value))
		return true;
	fact->more |= fact->count == MT_FACT_VALUES_MAX;
	if (at == MT_FACT_VALUES_MAX)
		return true;
	/* The least values stay, so the order of the records makes no difference. */
	if (fact->count == MT_FACT_VALUES_MAX)
		free(fact->values[--fact->count]);
	memmove(&fact->values[at + 1], &fact->values[at], (fact->count++ - at) * sizeof(char *));
	fact->values[at] = NULL;
	return asprintf(&fact->values[at], "%s", value) >= 0;
}

static struct mt_fact *find_fact(const struct mt_environment *environment, const char *name)
{
	for (size_t i = 0; i < environment->facts.count; i++)
		if (!strcmp(environment->facts.items[i].name, name))
			return &environment->facts.items[i];
	return NULL;
}

static bool add_fact(struct mt_environment *environment, const char *name, const char *value)
{
	struct mt_fact *fact = find_fact(environment, name);

	if (fact)
		return add_value(fact, value);
	if (environment->facts.count == MT_FACTS_MAX)
		return true;
	fact = mt_vec_push(&environment->facts);
	if (!fact)
		return false;
	mt_copy_text(fact->name, sizeof(fact->name), name);
	return add_value(fact, value);
}

static bool add_text(struct mt_environment *environment, const char *name, const char *value)
{
	return !*value || add_fact(environment, name, value);
}

static bool add_number(struct mt_environment *environment, const char *name, uint64_t value)
{
	char text[24];

	snprintf(text, sizeof(text), "%llu", (unsigned long long)value);
	return add_fact(environment, name, text);
}

static bool add_if_known(struct mt_environment *environment, const char *name, uint64_t value)
{
	return !value || add_number(environment, name, value);
}

static bool add_hex_if_known(struct mt_environment *environment, const char *name, uint32_t value)
{
	char text[16];

	snprintf(text, sizeof(text), "0x%x", value);
	return !value || add_fact(environment, name, text);
}

static bool add_device(struct mt_environment *environment, const struct mt_record *record)
{
	struct mt_device_data device;
	const char *link = "";

	mt_record_get(record, &device, sizeof(device));
	if (device.link_layer == MT_LINK_INFINIBAND)
		link = "InfiniBand";
	else if (device.link_layer == MT_LINK_ETHERNET)
		link = "Ethernet";
	return add_text(environment, "host", record->origin->host) &&
	       add_text(environment, "device", record->origin->device) &&
	       add_text(environment, "firmware", device.firmware) &&
	       add_text(environment, "provider", device.provider) &&
	       add_text(environment, "link_layer", link) &&
	       add_if_known(environment, "part_id", device.part_id) &&
	       add_if_known(environment, "link_mbps", device.link_mbps) &&
	       add_if_known(environment, "port_mtu", device.mtu_bytes) &&
	       add_if_known(environment, "clock_khz", device.clock_khz);
}

static bool add_class(struct mt_environment *environment, uint8_t service_level,
		      uint8_t traffic_class)
{
	return add_number(environment, SERVICE_LEVEL, service_level) &&
	       add_number(environment, TRAFFIC_CLASS, traffic_class);
}

static bool add_connection(struct mt_environment *environment, const struct mt_qp_data *qp)
{
	return add_class(environment, qp->service_level, qp->traffic_class) &&
	       add_number(environment, "qp_gid_index", qp->gid_index) &&
	       add_hex_if_known(environment, "qp_flow_label", qp->flow_label);
}

/* UD and DC have their class in each request. */
static bool add_qp(struct mt_environment *environment, const struct mt_record *record)
{
	struct mt_qp_data qp;

	mt_record_get(record, &qp, sizeof(qp));
	/* Before that state, most attributes are yet to be set. */
	if (qp.state != IBV_QPS_RTS)
		return true;
	if (!add_hex_if_known(environment, PKEY, qp.pkey) ||
	    !add_hex_if_known(environment, "qp_ece", qp.ece) ||
	    !add_text(environment, "qp_out_of_order", qp.out_of_order ? "on" : ""))
		return false;
	if (qp.type != MT_QP_RC && qp.type != MT_QP_UC && qp.type != MT_QP_DC)
		return true;
	if (!add_if_known(environment, "qp_mtu", qp.mtu_bytes) ||
	    (qp.type != MT_QP_DC && !add_connection(environment, &qp)))
		return false;
	return qp.type == MT_QP_UC ||
	       (add_number(environment, "qp_timeout", qp.timeout) &&
		add_number(environment, "qp_retry_count", qp.retry_count) &&
		add_number(environment, "qp_rnr_retry", qp.rnr_retry) &&
		add_number(environment, "qp_max_rd_atomic", qp.max_rd_atomic));
}

bool mt_environment_add_path(struct mt_environment *environment, const struct mt_entry *entry)
{
	struct mt_path_class path;
	uint64_t key;

	if (!mt_entry_path_class(entry, &path))
		return true;
	key = UINT64_C(1) << 32 | (uint32_t)path.pkey << 16 | (uint32_t)path.service_level << 8 |
	      path.traffic_class;
	if (key == environment->last_path)
		return true;
	environment->last_path = key;
	return add_class(environment, path.service_level, path.traffic_class) &&
	       add_hex_if_known(environment, PKEY, path.pkey);
}

static bool add_mr(struct mt_environment *environment, const struct mt_record *record)
{
	const char *gpu = "";
	struct mt_mr_data mr;

	mt_record_get(record, &mr, sizeof(mr));
	if (mr.indirect)
		return true;
	if (mr.dmabuf || mr.gpu)
		gpu = mr.data_direct ? "Data Direct" : mr.dmabuf ? "dma-buf" : "peer memory";
	return add_fact(environment, "mr_relaxed_ordering",
			mr.access & IBV_ACCESS_RELAXED_ORDERING ? "on" : "off") &&
	       add_text(environment, "mr_on_demand",
			mr.access & IBV_ACCESS_ON_DEMAND ? "on" : "") &&
	       add_text(environment, "mr_gpu", gpu);
}

static bool add_cq(struct mt_environment *environment, const struct mt_record *record)
{
	struct mt_cq_data cq;

	mt_record_get(record, &cq, sizeof(cq));
	return add_if_known(environment, "cqe_bytes", cq.entry_bytes);
}

static bool add_process(struct mt_environment *environment, const struct mt_record *record)
{
	struct mt_process_data process;

	mt_record_get(record, &process, sizeof(process));
	return add_text(environment, "command", process.command);
}

/* Leaves *reading NULL past the limits. */
static bool find_reading(struct mt_environment *environment, uint64_t port, const char *name,
			 struct mt_counter_reading **reading)
{
	const uint64_t key = mt_hash(name, strlen(name), 0);
	size_t at = 0;

	*reading = mt_map_get(&environment->readings, port, key);
	if (*reading || environment->readings.count == MT_COUNTER_READINGS_MAX)
		return true;
	while (at < environment->names.count &&
	       strcmp(environment->names.items[at].name, name) != 0)
		at++;
	if (at == MT_COUNTERS_MAX)
		return true;
	if (at == environment->names.count) {
		struct mt_counter *counter = mt_vec_push(&environment->names);

		if (!counter)
			return false;
		mt_copy_text(counter->name, sizeof(counter->name), name);
	}
	*reading = calloc(1, sizeof(**reading));
	if (!*reading || !mt_map_put(&environment->readings, port, key, *reading)) {
		free(*reading);
		return false;
	}
	(*reading)->counter = at;
	return true;
}

static bool merge_reading(struct mt_environment *environment, uint64_t port, const char *name,
			  const struct mt_counter_reading *from)
{
	struct mt_counter_reading *reading;

	if (!find_reading(environment, port, name, &reading))
		return false;
	if (!reading)
		return true;
	if (from->has_before)
		reading->before =
			reading->has_before ? MT_MIN(reading->before, from->before) : from->before;
	if (from->has_after)
		reading->after = MT_MAX(reading->after, from->after);
	reading->has_before |= from->has_before;
	reading->has_after |= from->has_after;
	return true;
}

static bool add_reading(struct mt_environment *environment, const struct mt_record *record,
			const struct mt_info_data *info)
{
	const struct mt_origin *origin = record->origin;
	const uint64_t host = mt_hash(origin->host, strlen(origin->host), record->number);
	struct mt_counter_reading reading = { .has_before = info->topic == MT_INFO_COUNTER_BEFORE,
					      .has_after = info->topic == MT_INFO_COUNTER_AFTER };

	return !mt_parse_u64(info->value, reading.has_before ? &reading.before : &reading.after) ||
	       merge_reading(environment, mt_hash(origin->device, strlen(origin->device), host),
			     info->name, &reading);
}

static bool add_info(struct mt_environment *environment, const struct mt_record *record)
{
	struct mt_info_data info;
	char name[sizeof(info.name) + 1];

	mt_record_get(record, &info, sizeof(info));
	switch (info.topic) {
	case MT_INFO_SETTING:
		return add_fact(environment, info.name, info.value);
	case MT_INFO_VARIABLE:
		snprintf(name, sizeof(name), "$%s", info.name);
		return add_fact(environment, name, info.value);
	case MT_INFO_COUNTER_BEFORE:
	case MT_INFO_COUNTER_AFTER:
		return add_reading(environment, record, &info);
	default:
		return true;
	}
}

bool mt_environment_add(struct mt_environment *environment, const struct mt_record *record)
{
	switch (record->kind) {
	case MT_DEVICE:
		return add_device(environment, record);
	case MT_QP:
		return add_qp(environment, record);
	case MT_MR:
		return add_mr(environment, record);
	case MT_CQ:
		return add_cq(environment, record);
	case MT_PROCESS:
		return add_process(environment, record);
	case MT_INFO:
		return add_info(environment, record);
	default:
		return true;
	}
}

bool mt_environment_merge(struct mt_environment *into, const struct mt_environment *from)
{
	bool ok = true;

	for (size_t i = 0; ok && i < from->facts.count; i++) {
		const struct mt_fact *fact = &from->facts.items[i];
		struct mt_fact *merged;

		for (uint32_t j = 0; ok && j < fact->count; j++)
			ok = add_fact(into, fact->name, fact->values[j]);
		merged = find_fact(into, fact->name);
		if (merged)
			merged->more |= fact->more;
	}
	for (size_t i = 0; ok && i < from->readings.capacity; i++) {
		const struct mt_map_slot *slot = &from->readings.slots[i];
		const struct mt_counter_reading *reading = slot->value;

		ok = !reading || merge_reading(into, slot->a,
					       from->names.items[reading->counter].name, reading);
	}
	return ok;
}

static bool join_values(struct mt_fact *fact)
{
	size_t size = sizeof(", ...");
	char *end;

	for (uint32_t i = 0; i < fact->count; i++)
		size += strlen(fact->values[i]) + 2;
	free(fact->value);
	fact->value = calloc(1, size);
	if (!fact->value)
		return false;
	end = fact->value;
	for (uint32_t i = 0; i < fact->count; i++)
		end = stpcpy(stpcpy(end, i ? ", " : ""), fact->values[i]);
	stpcpy(end, fact->more ? ", ..." : "");
	return true;
}

/* Facts and counters both start with their name. */
static int by_name(const void *a, const void *b)
{
	return strcmp(a, b);
}

static bool sum_readings(struct mt_environment *environment)
{
	bool whole[MT_COUNTERS_MAX] = { false };
	const struct mt_counter_reading *reading;
	size_t cursor = 0, kept = 0;

	if (!mt_vec_reserve(&environment->counters, environment->names.count))
		return false;
	for (size_t i = 0; i < environment->names.count; i++)
		environment->counters.items[i] = environment->names.items[i];
	while ((reading = mt_map_next(&environment->readings, &cursor))) {
		/* One that went down was reset, and its increase is not known. */
		if (!reading->has_before || !reading->has_after || reading->after < reading->before)
			continue;
		environment->counters.items[reading->counter].increase +=
			reading->after - reading->before;
		whole[reading->counter] = true;
	}
	for (size_t i = 0; i < environment->names.count; i++)
		if (whole[i])
			environment->counters.items[kept++] = environment->counters.items[i];
	environment->counters.count = kept;
	return true;
}

bool mt_environment_finish(struct mt_environment *environment)
{
	if (!sum_readings(environment))
		return false;
	if (environment->counters.count)
		qsort(environment->counters.items, environment->counters.count,
		      sizeof(struct mt_counter), by_name);
	if (environment->facts.count)
		qsort(environment->facts.items, environment->facts.count, sizeof(struct mt_fact),
		      by_name);
	for (size_t i = 0; i < environment->facts.count; i++)
		if (!join_values(&environment->facts.items[i]))
			return false;
	return true;
}

const char *mt_environment_value(const struct mt_environment *environment, const char *name)
{
	const struct mt_fact *fact = find_fact(environment, name);

	return fact ? fact->value : "";
}

bool mt_environment_is_recorded(const struct mt_environment *environment)
{
	return environment->facts.count > (size_t) !!find_fact(environment, SERVICE_LEVEL) +
						  !!find_fact(environment, TRAFFIC_CLASS) +
						  !!find_fact(environment, PKEY);
}

void mt_environment_free(struct mt_environment *environment)
{
	for (size_t i = 0; i < environment->facts.count; i++) {
		struct mt_fact *fact = &environment->facts.items[i];

		for (uint32_t j = 0; j < fact->count; j++)
			free(fact->values[j]);
		free(fact->value);
	}
	free(environment->facts.items);
	free(environment->counters.items);
	free(environment->names.items);
	mt_map_free(&environment->readings, free);
	*environment = (struct mt_environment){ 0 };
}
