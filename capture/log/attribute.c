#include "capture/log/attribute.h"

void mt_candidate_attribute(struct mt_candidate *candidate, const struct mt_prefix *prefix,
			    uint64_t instance)
{
	struct mt_origin *writer = &candidate->writer;

	memset(writer, 0, sizeof(*writer));
	memcpy(writer->host, prefix->host, sizeof(writer->host));
	writer->instance = instance;
	writer->pid = prefix->pid;
	writer->rank = prefix->rank;
	writer->method = MT_BY_LOG;
	writer->flags = prefix->time.clock == MT_LOG_UPTIME ? MT_UPTIME : 0;
	candidate->writer_key = 0;
	if (mt_prefix_identifies(prefix) || instance || writer->flags)
		candidate->writer_key = mt_hash(writer, sizeof(*writer), 0) | 1;
	candidate->record.host_ns = prefix->time.ns;
	if (prefix->time.clock != MT_LOG_UNTIMED)
		candidate->record.flags |= MT_HAS_HOST_TIME;
}
