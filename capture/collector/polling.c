#include "capture/collector/polling.h"

#include "capture/collector/objects.h"

/*
 * In a flight recorder, notes are at least this fraction of a silence apart. Otherwise those of a
 * long hang would push out the entries that led to it.
 */
#define FLIGHT_SILENCE_DIVISOR 64

void mt_polling_follow(struct mt_polling_watch *watch, const struct mt_record *record,
		       uint8_t device, uint32_t counter)
{
	const uint32_t event = mt_le32(record->data);

	if (event == MT_MODIFY)
		return;
	if (event == MT_CREATE)
		watch->live_cqs++;
	else if (watch->live_cqs)
		watch->live_cqs--;
	if (counter && counter <= MT_POLL_COUNTERS)
		watch->cqs[counter - 1] = (struct mt_watched_cq){
			.number = record->number,
			.generation = record->generation,
			.device = device,
			.is_live = event == MT_CREATE,
		};
}

static bool is_due(struct mt_traced_process *traced, uint64_t now_ns, uint64_t quiet_ticks)
{
	struct mt_recording *recording = traced->recording;
	const double quiet_ns =
		(double)quiet_ticks * mt_host_clock_ns_per_tick(&recording->host_clock);

	if (!traced->polling.live_cqs || now_ns <= traced->polling.noted_ns)
		return false;
	return !recording->options->last_bytes ||
	       (double)(now_ns - traced->polling.noted_ns) >= quiet_ns / FLIGHT_SILENCE_DIVISOR;
}

void mt_polling_note(struct mt_traced_process *traced, uint64_t settled_ticks)
{
	struct mt_polling_watch *watch = &traced->polling;
	const uint64_t ticks = MT_MAX(settled_ticks, traced->last_ticks);
	const struct mt_record idle = mt_traced_record(traced, MT_POLLING, 0, MT_NO_NUMBER, ticks);
	struct mt_polling_data data = { .uncounted_cqs = watch->live_cqs };
	bool polled = false;

	if (!is_due(traced, idle.host_ns, ticks - traced->last_ticks))
		return;
	data.interval_ns = watch->noted_ns ? idle.host_ns - watch->noted_ns : 0;
	watch->noted_ns = idle.host_ns;
	for (size_t i = 0; i < MT_POLL_COUNTERS; i++)
		data.uncounted_cqs -= watch->cqs[i].is_live && data.uncounted_cqs;
	for (size_t i = 0; i < MT_POLL_COUNTERS; i++) {
		struct mt_watched_cq *cq = &watch->cqs[i];
		struct mt_record record = idle;
		uint64_t polls;

		if (!cq->is_live)
			continue;
		polls = atomic_load_explicit(&traced->first->counters[i].empty_polls,
					     memory_order_relaxed);
		/* Less than before: a new CQ has the counter, and its record is on its way. */
		if (polls <= cq->noted_polls)
			continue;
		data.empty_polls = polls - cq->noted_polls;
		cq->noted_polls = polls;
		record.origin = traced->devices[cq->device].origin;
		record.number = cq->number;
		record.generation = cq->generation;
		mt_traced_add(traced, record, &data, sizeof(data));
		polled = true;
	}
	if (!polled)
		mt_traced_add(traced, idle, &data, sizeof(data));
}
