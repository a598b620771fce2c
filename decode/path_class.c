#include "decode/path_class.h"

#include "hw/flow_label.h"

/* Offsets in the two parts of struct mlx5_wqe_av. */
enum {
	AV_RATE_AND_SL = 12,
	AV_LID_OR_PORT = 14,
	GLOBAL_MAC = 4,
	GLOBAL_CLASS = 10,
	GLOBAL_LABEL = 12,
	MAC_BYTES = 6,
};

static struct mt_path_class from_address_vector(const uint8_t *av, const uint8_t *global)
{
	struct mt_path_class path = { .service_level = av[AV_RATE_AND_SL] & 0xf };

	if (!global)
		return path;
	path.traffic_class = global[GLOBAL_CLASS];
	path.flow_label = mt_be32(global + GLOBAL_LABEL) & MT_FLOW_LABEL_MAX;
	if (mt_all_zero(global + GLOBAL_MAC, MAC_BYTES))
		return path;
	/* On Ethernet the field holds a priority, one bit higher. */
	path.service_level >>= 1;
	if (!path.flow_label && mt_be16(av + AV_LID_OR_PORT))
		path.flow_label = mt_flow_label_of_port(mt_be16(av + AV_LID_OR_PORT));
	return path;
}

bool mt_entry_path_class(const struct mt_entry *entry, struct mt_path_class *path)
{
	const struct mt_record *record = entry->record;
	const uint16_t *at = entry->layout.at;
	const uint8_t *wqe = record->data;

	if (record->kind == MT_WIRE_MESSAGE) {
		struct mt_wire_message_data message;

		mt_record_get(record, &message, sizeof(message));
		*path = (struct mt_path_class){ message.flow_label & MT_FLOW_LABEL_MAX,
						message.pkey, message.service_level % 16,
						message.traffic_class };
		return true;
	}
	if (!mt_entry_names_path(entry))
		return false;
	*path = from_address_vector(wqe + at[MT_SEG_AV], at[MT_SEG_AV_GLOBAL] == MT_NO_SEGMENT ?
								 NULL :
								 wqe + at[MT_SEG_AV_GLOBAL]);
	return true;
}
