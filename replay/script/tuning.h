/* The settings that decide a QP's path through the NIC and the fabric, and options that change
 * them. */
#ifndef MT_REPLAY_SCRIPT_TUNING_H
#define MT_REPLAY_SCRIPT_TUNING_H

#include <stdbool.h>
#include <stdint.h>

enum mt_tuning_flag {
	MT_OUT_OF_ORDER = 1 << 0,
	MT_LARGE_SEND_CQES = 1 << 1, /* of 128 bytes */
	MT_LARGE_RECV_CQES = 1 << 2,
	MT_DEPTH_LOWERED = 1 << 3, /* by the plan, to what the device allows */
};

/* As in ibv_qp_attr. It crosses the peer protocol as it is. */
struct mt_tuning {
	uint8_t timeout, retry_count, rnr_retry, min_rnr_timer;
	uint8_t service_level, traffic_class;
	uint16_t pkey; /* to look for in the port's own table; 0 for its first */
	uint32_t flow_label;
	uint32_t ece;
	uint32_t flags; /* enum mt_tuning_flag */
	uint32_t reserved;
};

enum mt_area_flag {
	MT_AREA_RELAXED = 1 << 0, /* IBV_ACCESS_RELAXED_ORDERING */
	MT_AREA_ON_HOST = 1 << 1, /* even if the other areas are in a GPU */
	MT_AREA_NO_DATA_DIRECT = 1 << 2,
};

/* What a device did not give a QP or a CQ that the plan asked for. */
enum mt_shortfall {
	MT_LOWER_DEPTH,
	MT_LOWER_MTU,
	MT_NO_PKEY,
	MT_NO_ECE,
	MT_NO_OUT_OF_ORDER,
	MT_NO_LARGE_CQES,
	MT_SHORTFALL_COUNT,
};

enum mt_switch {
	MT_AS_RECORDED,
	MT_SWITCHED_ON,
	MT_SWITCHED_OFF,
};

enum mt_cqe_size {
	MT_CQES_AS_RECORDED,
	MT_CQES_OF_64,
	MT_CQES_OF_128,
};

extern const char *const mt_switch_names[], *const mt_cqe_size_names[];

struct mt_override {
	uint32_t value;
	bool given;
};

/* All zero changes nothing. */
struct mt_overrides {
	struct mt_override service_level, traffic_class, flow_label, ece;
	enum mt_switch relaxed_ordering, out_of_order;
	enum mt_cqe_size cqe_size;
};

void mt_override_tuning(const struct mt_overrides *overrides, struct mt_tuning *tuning);
uint32_t mt_override_area_flags(const struct mt_overrides *overrides, uint32_t flags);

#endif
