#include "analyze/audit/whatis.h"

#include <inttypes.h>

#include "analyze/audit/region.h"
#include "base/units.h"

int mt_whatis_new(uint64_t subject, struct mt_whatis **whatis, struct mt_error *err)
{
	struct mt_whatis *made = calloc(1, sizeof(*made));

	if (made)
		made->stacks = mt_stacks_new();
	if (!made || !made->stacks) {
		free(made);
		return mt_fail_memory(err);
	}
	made->subject = subject;
	*whatis = made;
	return 0;
}

void mt_whatis_free(struct mt_whatis *whatis)
{
	if (whatis)
		mt_stacks_free(whatis->stacks);
	free(whatis);
}

/* The latest MR with that key that had been registered by then, or NULL. */
static struct mt_whatis_life *find_life(struct mt_whatis *whatis, const struct mt_origin *origin,
					uint32_t key, int64_t by_ns)
{
	for (uint32_t i = whatis->life_count; i--;) {
		const struct mt_region *region = &whatis->lives[i].region;

		if (region->origin == origin && region->registered_ns <= by_ns &&
		    (region->attr.lkey == key || region->attr.rkey == key))
			return &whatis->lives[i];
	}
	return NULL;
}

static struct mt_whatis_life *add_life(struct mt_whatis *whatis)
{
	const uint32_t middle = MT_WHATIS_LIVES_MAX / 2;
	struct mt_whatis_life *life;

	whatis->all_lives++;
	if (whatis->life_count == MT_WHATIS_LIVES_MAX)
		memmove(&whatis->lives[middle], &whatis->lives[middle + 1],
			(--whatis->life_count - middle) * sizeof(*life));
	life = &whatis->lives[whatis->life_count++];
	memset(life, 0, sizeof(*life));
	return life;
}

int mt_whatis_entry(struct mt_whatis *whatis, const struct mt_entry *entry, struct mt_error *err)
{
	const struct mt_record *record = entry->record;
	struct mt_whatis_life *life;
	struct mt_overrun overrun;
	struct mt_mr_data mr;
	bool by_key;

	if (record->kind == MT_MODULE)
		return mt_stacks_add_module(whatis->stacks, record, err);
	if (record->kind != MT_MR)
		return 0;
	mt_record_get(record, &mr, sizeof(mr));
	life = find_life(whatis, record->origin, record->number, INT64_MAX);
	if (life && !life->region.freed) {
		if (mr.site.event == MT_DESTROY) {
			life->region.freed = true;
			life->region.freed_site = mr.site;
			life->region.freed_ns = entry->at_ns;
			life->region.freed_tid = record->tid;
		}
		if (mr.site.event != MT_MODIFY)
			return 0;
	}
	overrun = mt_region_overrun(&mr, whatis->subject, 1);
	by_key = whatis->subject == mr.lkey || whatis->subject == mr.rkey;
	if (mr.site.event == MT_DESTROY ||
	    (!by_key && (overrun.before_bytes || overrun.past_bytes)))
		return 0;
	life = add_life(whatis);
	life->by_key = by_key;
	life->region = (struct mt_region){
		.origin = record->origin,
		.attr = mr,
		.registered_ns = entry->at_ns,
		.freed_ns = MT_NO_TIME,
		.registered_tid = record->tid,
	};
	return 0;
}

bool mt_whatis_after_free(const struct mt_whatis_life *life, const struct mt_request_ref *request)
{
	return life && life->region.freed && life->region.freed_ns != MT_NO_TIME &&
	       life->region.freed_ns <= request->post_ns &&
	       mt_same_clock(life->region.origin, request->origin);
}

static void add_use(struct mt_whatis *whatis, struct mt_whatis_life *life,
		    const struct mt_request *request)
{
	struct mt_whatis_uses *uses = life ? &life->uses : &whatis->others;
	const bool failed = mt_request_failed(request) && request->status != MT_STATUS_FLUSH;
	struct mt_request_ref ref;
	bool after_free;

	mt_request_ref_take(&ref, request);
	after_free = mt_whatis_after_free(life, &ref);
	uses->failed += failed;
	uses->after_free += after_free;
	if (uses->count++ < MT_WHATIS_EDGE) {
		uses->kept[uses->kept_count++] = ref;
	} else if ((failed || after_free) && uses->suspect_count < MT_WHATIS_EDGE) {
		uses->suspect_count++;
		uses->kept[uses->kept_count++] = ref;
	} else {
		uses->latest[uses->latest_count++ % MT_WHATIS_EDGE] = ref;
	}
}

static bool names_subject(const struct mt_whatis *whatis, uint64_t addr, uint64_t length,
			  uint32_t key)
{
	return whatis->subject == key || whatis->subject - addr < length;
}

void mt_whatis_retired(struct mt_whatis *whatis, const struct mt_join *join,
		       const struct mt_request *request)
{
	const struct mt_work *work = &request->work;
	const int64_t by_ns = request->post_ns == MT_NO_TIME ? INT64_MAX : request->post_ns;
	struct mt_whatis_life *local = NULL, *remote = NULL;
	struct mt_sge sges[MT_SGE_MAX];
	const struct mt_queue *peer;
	bool used = false;
	uint32_t count;

	if (!request->posting || request->outcome == MT_ABORTED)
		return;
	count = mt_request_sges(request, sges);
	for (uint32_t i = 0; i < count && !used; i++) {
		used = names_subject(whatis, sges[i].addr, sges[i].length, sges[i].lkey);
		if (used) {
			local = find_life(whatis, request->queue->origin, sges[i].lkey, by_ns);
			add_use(whatis, local, request);
		}
	}
	if (!(work->traits & MT_WQE_HAS_REMOTE) ||
	    !names_subject(whatis, work->remote_addr, work->length, work->rkey))
		return;
	peer = mt_join_peer(join, request->queue);
	if (peer)
		remote = find_life(whatis, peer->origin, work->rkey,
				   mt_same_clock(peer->origin, request->queue->origin) ? by_ns :
											 INT64_MAX);
	if (!used || remote != local)
		add_use(whatis, remote, request);
}

static int by_sequence(const void *a, const void *b)
{
	const struct mt_request_ref *first = a, *second = b;

	return (first->sequence > second->sequence) - (first->sequence < second->sequence);
}

static void finish_uses(struct mt_whatis_uses *uses)
{
	for (uint64_t i = 0; i < MT_MIN(uses->latest_count, MT_WHATIS_EDGE); i++)
		uses->kept[uses->kept_count++] = uses->latest[i];
	qsort(uses->kept, uses->kept_count, sizeof(uses->kept[0]), by_sequence);
}

static void tell_headline(struct mt_whatis *whatis)
{
	struct mt_text *text = &whatis->headline;
	const struct mt_whatis_life *life = &whatis->lives[0];
	const struct mt_mr_data *mr = &life->region.attr;

	mt_text_append(text, "0x%" PRIx64, whatis->subject);
	if (!whatis->all_lives) {
		mt_text_append(text,
			       " is not the key of any MR in this input, nor an address in one");
		if (!whatis->others.count)
			mt_text_append(text, ", and no request names it");
	} else if (whatis->all_lives > 1) {
		mt_text_append(text, " belongs to %s MRs", mt_show_count(whatis->all_lives).text);
	} else if (life->by_key) {
		mt_text_append(text, " is the %s of ",
			       mr->lkey == mr->rkey	   ? "lkey and rkey" :
			       mr->lkey == whatis->subject ? "lkey" :
							     "rkey");
		mt_append_region(text, mr, (uint32_t)whatis->subject);
	} else {
		mt_text_append(text, " is %" PRIu64 " bytes into ",
			       whatis->subject - (whatis->subject < mr->addr ? 0 : mr->addr));
		mt_append_region(text, mr, mr->lkey);
	}
	mt_text_append(text, ".");
}

void mt_whatis_finish(struct mt_whatis *whatis, const struct mt_join *join)
{
	for (uint32_t i = 0; i < whatis->life_count; i++) {
		struct mt_whatis_life *life = &whatis->lives[i];
		const struct mt_region *region = &life->region;

		mt_stacks_name(whatis->stacks, region->origin, &region->attr.site,
			       &life->registered);
		mt_stacks_name(whatis->stacks, region->origin, &region->freed_site, &life->freed);
		finish_uses(&life->uses);
	}
	finish_uses(&whatis->others);
	tell_headline(whatis);
	if (whatis->all_lives > whatis->life_count)
		mt_text_list_add(&whatis->limits, "Only the first and the last %u MRs are shown.",
				 MT_WHATIS_LIVES_MAX / 2);
	if (mt_join_gaps(join))
		mt_text_list_add(&whatis->limits,
				 "The input has gaps, so part of the story may be missing.");
	mt_stacks_tell_unnamed(whatis->stacks, &whatis->limits);
}
