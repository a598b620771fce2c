/* What GIDs say: which two errors are the ends of one path, and whether that path can exist. */
#include <arpa/inet.h>
#include <infiniband/verbs.h>

#include "analyze/explain/internal.h"

#define GID_BYTES 16
/* A log does not have the netmask. NCCL assumes this one too. */
#define IPV4_SUBNET_BYTES 15
#define IPV6_SUBNET_BYTES 8

static bool is_ipv4(const uint8_t gid[GID_BYTES])
{
	return mt_all_zero(gid, 10) && gid[10] == 0xff && gid[11] == 0xff;
}

static bool is_link_local(const uint8_t gid[GID_BYTES])
{
	return is_ipv4(gid) ? gid[12] == 169 && gid[13] == 254 : mt_be16(gid) == 0xfe80;
}

struct mt_gid_text mt_show_gid(const uint8_t gid[GID_BYTES])
{
	struct mt_gid_text shown = { "" };

	if (is_ipv4(gid))
		inet_ntop(AF_INET, gid + 12, shown.text, sizeof(shown.text));
	else if (!mt_all_zero(gid, GID_BYTES))
		inet_ntop(AF_INET6, gid, shown.text, sizeof(shown.text));
	return shown;
}

uint32_t mt_address_signs(const uint8_t gid[GID_BYTES], const uint8_t peer_gid[GID_BYTES],
			  uint32_t flags)
{
	const bool roce = flags & MT_LINE_ROCE || is_ipv4(gid) || is_ipv4(peer_gid);
	uint32_t signs = roce ? MT_SIGN_ROCE : 0;

	/* Every InfiniBand port's GID starts with fe80, and its LID is what counts. */
	if (!roce && flags & MT_LINE_INFINIBAND)
		return MT_SIGN_INFINIBAND;
	if (flags & MT_LINE_LINK_LOCAL || is_link_local(gid) || is_link_local(peer_gid))
		signs |= MT_SIGN_LINK_LOCAL;
	if (mt_all_zero(gid, GID_BYTES) || mt_all_zero(peer_gid, GID_BYTES))
		return signs;
	if (is_ipv4(gid) != is_ipv4(peer_gid))
		return signs | MT_SIGN_OTHER_FAMILY;
	if (memcmp(gid, peer_gid, is_ipv4(gid) ? IPV4_SUBNET_BYTES : IPV6_SUBNET_BYTES) != 0)
		signs |= MT_SIGN_OTHER_SUBNET;
	return signs;
}

void mt_tell_addresses(const uint8_t gid[GID_BYTES], const uint8_t peer_gid[GID_BYTES],
		       uint32_t flags, struct mt_text_list *facts)
{
	const uint32_t signs = mt_address_signs(gid, peer_gid, flags);
	const struct mt_gid_text ours = mt_show_gid(gid), theirs = mt_show_gid(peer_gid);
	const bool both = is_link_local(gid) && is_link_local(peer_gid);
	struct mt_text *text;

	if (!ours.text[0] || !theirs.text[0]) {
		if (signs & MT_SIGN_LINK_LOCAL)
			mt_text_list_add(facts, "A GID%s%s%s is link-local.",
					 ours.text[0] || theirs.text[0] ? ", " : "",
					 ours.text[0] ? ours.text : theirs.text,
					 ours.text[0] || theirs.text[0] ? "," : "");
		return;
	}
	text = mt_text_list_next(facts);
	mt_text_append(text, "This end's GID is %s, and the peer's is %s", ours.text, theirs.text);
	if (signs & MT_SIGN_LINK_LOCAL)
		mt_text_append(text, ": %s link-local",
			       both		  ? "both are" :
			       is_link_local(gid) ? "this end's is" :
						    "the peer's is");
	else if (signs & MT_SIGN_OTHER_FAMILY)
		mt_text_append(text, ": one is IPv4 and the other is not");
	else if (signs & MT_SIGN_OTHER_SUBNET)
		mt_text_append(text,
			       ": they are on different subnets, unless those are wider than /%d",
			       is_ipv4(gid) ? 24 : 64);
	mt_text_append(text, ".");
}

static uint64_t key_of(const uint8_t gid[GID_BYTES])
{
	return mt_hash(gid, GID_BYTES, 0);
}

int mt_addresses_note(struct mt_diagnosis *diagnosis, const struct mt_error_report *report,
		      struct mt_error *err)
{
	const struct mt_error_line_data *error = &report->error;
	const uint64_t from = key_of(error->gid), to = key_of(error->peer_gid);
	struct mt_logged_end *end;

	if (mt_all_zero(error->gid, GID_BYTES) || mt_all_zero(error->peer_gid, GID_BYTES) ||
	    from == to || diagnosis->logged_ends.count >= MT_LOGGED_ENDS_MAX ||
	    mt_map_get(&diagnosis->logged_ends, from, to))
		return 0;
	end = malloc(sizeof(*end));
	if (!end || !mt_map_put(&diagnosis->logged_ends, from, to, end)) {
		free(end);
		return mt_fail_memory(err);
	}
	*end = (struct mt_logged_end){ report->origin, report->line, error->status };
	return 0;
}

const struct mt_logged_end *mt_other_end(const struct mt_diagnosis *diagnosis,
					 const struct mt_error_line_data *error)
{
	return mt_map_get(&diagnosis->logged_ends, key_of(error->peer_gid), key_of(error->gid));
}
