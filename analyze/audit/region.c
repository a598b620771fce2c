#include "analyze/audit/region.h"

#include <infiniband/verbs.h>
#include <inttypes.h>

#include "base/units.h"

/* No sum is formed that could wrap: an implicit MR is the whole address space. */
static struct mt_overrun overrun_from(uint64_t start, uint64_t size, uint64_t addr, uint64_t length)
{
	struct mt_overrun overrun = { 0 };
	uint64_t offset = addr - start;

	if (addr < start) {
		overrun.before_bytes = start - addr;
		length -= MT_MIN(length, overrun.before_bytes);
		offset = 0;
	}
	if (offset <= size)
		overrun.past_bytes = length - MT_MIN(length, size - offset);
	else if (__builtin_add_overflow(offset - size, length, &overrun.past_bytes))
		overrun.past_bytes = UINT64_MAX;
	return overrun;
}

struct mt_overrun mt_region_overrun(const struct mt_mr_data *mr, uint64_t addr, uint64_t length)
{
	/* Providers differ on whether a zero-based MR is recorded with its address or with 0. */
	const bool by_offset = mr->access & IBV_ACCESS_ZERO_BASED && addr < mr->addr;

	return overrun_from(by_offset ? 0 : mr->addr, mr->length, addr, length);
}

void mt_append_region(struct mt_text *sentence, const struct mt_mr_data *mr, uint32_t key)
{
	if (mr->length == UINT64_MAX)
		mt_text_append(sentence, "MR 0x%x (all of the address space)", key);
	else
		mt_text_append(sentence, "MR 0x%x (%" PRIu64 " byte%s%s at 0x%" PRIx64 ")", key,
			       mr->length, mt_plural(mr->length), mr->dmabuf ? " of dma-buf" : "",
			       mr->addr);
}

void mt_append_access(struct mt_text *sentence, uint32_t access)
{
	static const struct {
		uint32_t flag;
		const char *name;
	} names[] = {
		{ IBV_ACCESS_LOCAL_WRITE, "LOCAL_WRITE" },
		{ IBV_ACCESS_REMOTE_WRITE, "REMOTE_WRITE" },
		{ IBV_ACCESS_REMOTE_READ, "REMOTE_READ" },
		{ IBV_ACCESS_REMOTE_ATOMIC, "REMOTE_ATOMIC" },
		{ IBV_ACCESS_MW_BIND, "MW_BIND" },
		{ IBV_ACCESS_ZERO_BASED, "ZERO_BASED" },
		{ IBV_ACCESS_ON_DEMAND, "ON_DEMAND" },
		{ IBV_ACCESS_RELAXED_ORDERING, "RELAXED_ORDERING" },
	};
	const char *separator = "";

	for (size_t i = 0; i < MT_COUNT(names); i++) {
		if (!(access & names[i].flag))
			continue;
		mt_text_append(sentence, "%sIBV_ACCESS_%s", separator, names[i].name);
		separator = " | ";
	}
	if (!*separator)
		mt_text_append(sentence, "local read only");
}
