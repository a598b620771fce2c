#include "replay/script/tuning.h"

#include <stddef.h>

const char *const mt_switch_names[] = { "recorded", "on", "off", NULL };
const char *const mt_cqe_size_names[] = { "recorded", "64", "128", NULL };

static uint32_t chosen(struct mt_override override, uint32_t recorded)
{
	return override.given ? override.value : recorded;
}

static uint32_t switched(enum mt_switch choice, uint32_t flags, uint32_t bits)
{
	if (choice == MT_AS_RECORDED)
		return flags;
	return choice == MT_SWITCHED_ON ? flags | bits : flags & ~bits;
}

void mt_override_tuning(const struct mt_overrides *overrides, struct mt_tuning *tuning)
{
	tuning->service_level = (uint8_t)chosen(overrides->service_level, tuning->service_level);
	tuning->traffic_class = (uint8_t)chosen(overrides->traffic_class, tuning->traffic_class);
	tuning->flow_label = chosen(overrides->flow_label, tuning->flow_label);
	tuning->ece = chosen(overrides->ece, tuning->ece);
	tuning->flags = switched(overrides->out_of_order, tuning->flags, MT_OUT_OF_ORDER);
	if (overrides->cqe_size != MT_CQES_AS_RECORDED)
		tuning->flags = switched(overrides->cqe_size == MT_CQES_OF_128 ? MT_SWITCHED_ON :
										 MT_SWITCHED_OFF,
					 tuning->flags, MT_LARGE_SEND_CQES | MT_LARGE_RECV_CQES);
}

uint32_t mt_override_area_flags(const struct mt_overrides *overrides, uint32_t flags)
{
	return switched(overrides->relaxed_ordering, flags, MT_AREA_RELAXED);
}
