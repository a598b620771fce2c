#include "hw/field.h"

#include "hw/cqe.h"
#include "hw/wqe.h"

#define RECEIVED (MT_CQE_GOOD | MT_CQE_RESPONDER)
#define ON_RDMA (MT_CQE_HAS_HEADERS | MT_CQE_MAYBE_RDMA)
#define ON_IB (ON_RDMA | MT_CQE_MAYBE_IB)
#define ON_ETH (MT_CQE_HAS_HEADERS | MT_CQE_MAYBE_ETHERNET)

/* clang-format off */
#define CQE(name, at, bytes, shift, bits, needs, style, privacy, help) \
	{ name, MT_SEG_CQE, at, bytes, shift, bits, needs, MT_##style, MT_##privacy, help, false }
#define CQE_WHOLE(name, at, bytes, needs, style, privacy, help) \
	{ name, MT_SEG_CQE, at, bytes, 0, 0, needs, MT_##style, MT_##privacy, help, true }

const struct mt_field mt_cqe_fields[] = {
	CQE("tunneled", 0, 1, 0, 1, ON_ETH, DECIMAL, PUBLIC, "Ethernet: the packet was tunnelled"),
	CQE("tm_success", 0, 4, 31, 1, MT_CQE_TAG_LIST, DECIMAL, PUBLIC, "tag matching: the list operation succeeded"),
	CQE("tm_opcode", 0, 1, 0, 0, MT_CQE_TAG_HEADER, DECIMAL, PUBLIC, "tag matching: the kind of message, as in enum ibv_tmh_op"),
	CQE("wqe_id", 2, 2, 0, 0, ON_ETH, DECIMAL, PUBLIC, "striding RQ: the WQE that was used"),
	CQE("tm_hw_phase_cnt", 4, 2, 0, 0, MT_CQE_TAG_LIST, DECIMAL, PUBLIC, "tag matching: the NIC's count of unexpected messages"),
	CQE("tm_app_ctx", 4, 4, 0, 0, MT_CQE_TAG_HEADER, DECIMAL, VALUE, "tag matching: the sender's own value"),
	CQE("tm_tag", 8, 8, 0, 0, MT_CQE_TAG_HEADER, DECIMAL, VALUE, "tag matching: the message's tag"),
	CQE("rss_hash", 12, 4, 0, 0, ON_ETH, DECIMAL, SECRET, "Ethernet: the RSS hash"),
	CQE("rss_hash_type", 16, 1, 0, 0, ON_ETH, DECIMAL, PUBLIC, "Ethernet: what was hashed"),
	CQE("ml_path", 17, 1, 0, 0, ON_IB, DECIMAL, PUBLIC, "InfiniBand: the path bits of the destination LID"),
	CQE("checksum", 20, 2, 0, 0, ON_ETH, DECIMAL, SECRET, "Ethernet: the checksum of the packet"),
	CQE("slid", 22, 2, 0, 0, ON_IB, DECIMAL, IDENTITY, "InfiniBand: the sender's LID"),
	CQE_WHOLE("flags_rqpn", 24, 4, ON_RDMA, HEX, PUBLIC, "grh, sl and src_qpn together"),
	CQE("grh", 24, 1, 4, 2, ON_RDMA, DECIMAL, PUBLIC, "not 0 if the packet had a GRH"),
	CQE("sl", 24, 1, 0, 4, ON_IB | MT_CQE_INFINIBAND, DECIMAL, PUBLIC, "InfiniBand: the service level"),
	CQE("roce_l3_type", 24, 1, 0, 2, ON_RDMA | MT_CQE_ROCE, DECIMAL, PUBLIC, "RoCE: 0 GRH, 1 IPv6, 2 IPv4"),
	CQE("src_qpn", 25, 3, 0, 0, ON_RDMA, HEX, PUBLIC, "the sender's QP"),
	CQE("hds_ip_ext", 28, 1, 0, 0, ON_ETH, DECIMAL, PUBLIC, "Ethernet: bits 0, 1 and 2 say that layers 2, 3 and 4 are good"),
	CQE("l4_hdr_type_etc", 29, 1, 0, 0, ON_ETH, DECIMAL, PUBLIC, "Ethernet: VLAN stripped (bit 0), layer 3 (3:2), layer 4 (6:4), fragment (7)"),
	CQE("vlan_info", 30, 2, 0, 0, ON_ETH | MT_CQE_HAS_VLAN, DECIMAL, SECRET, "Ethernet: the tag that was stripped"),
	CQE("srqn_uidx", 33, 3, 0, 0, MT_CQE_HAS_QUEUE, HEX, PUBLIC, "the library's index of the queue, or on old firmware the SRQ"),
	CQE_WHOLE("imm_inval_pkey", 36, 4, MT_CQE_HAS_IMM_OR_KEY, HEX, SECRET, "imm or invalidated_rkey"),
	CQE("imm", 36, 4, 0, 0, MT_CQE_HAS_IMM, DECIMAL, VALUE, "the immediate, read big-endian"),
	CQE("invalidated_rkey", 36, 4, 0, 0, MT_CQE_HAS_INVALIDATED, HEX, KEY, "the key that the send invalidated"),
	CQE("app", 40, 1, 0, 0, MT_CQE_HAS_APP, DECIMAL, PUBLIC, "1 for tag matching"),
	CQE("app_op", 41, 1, 0, 0, MT_CQE_HAS_APP, DECIMAL, PUBLIC, "tag matching: the operation"),
	CQE("app_info", 42, 2, 0, 0, MT_CQE_HAS_APP, DECIMAL, PUBLIC, "tag matching: the tag's index"),
	CQE("byte_cnt", 44, 4, 0, 0, MT_CQE_HAS_LENGTH, DECIMAL, PUBLIC, "bytes received or read; with UD, 40 more"),
	CQE("timestamp", 48, 8, 0, 0, MT_CQE_HAS_TIMESTAMP, DECIMAL, PUBLIC, "the NIC's clock, raw"),

	CQE("sig_expected", 16, 4, 0, 0, MT_CQE_SIGNATURE, DECIMAL, SECRET, "signature error: the signature expected"),
	CQE("sig_actual", 20, 4, 0, 0, MT_CQE_SIGNATURE, DECIMAL, SECRET, "signature error: the signature found"),
	CQE("sig_expected_ref_tag", 24, 4, 0, 0, MT_CQE_SIGNATURE, DECIMAL, SECRET, "signature error: the reference tag expected"),
	CQE("sig_actual_ref_tag", 28, 4, 0, 0, MT_CQE_SIGNATURE, DECIMAL, SECRET, "signature error: the reference tag found"),
	CQE("sig_syndrome", 32, 2, 0, 0, MT_CQE_SIGNATURE, HEX, PUBLIC, "signature error: bit 11 reference tag, 12 application tag, 13 guard"),
	CQE("sig_type", 34, 1, 0, 0, MT_CQE_SIGNATURE, DECIMAL, PUBLIC, "signature error: the kind of signature"),
	CQE("sig_domain", 35, 1, 0, 0, MT_CQE_SIGNATURE, DECIMAL, PUBLIC, "signature error: wire or memory"),
	CQE("sig_mkey", 36, 4, 0, 0, MT_CQE_SIGNATURE, HEX, KEY, "signature error: the memory key"),
	CQE("sig_offset", 40, 8, 0, 0, MT_CQE_SIGNATURE, DECIMAL, PUBLIC, "signature error: where in the transfer"),

	CQE("hw_syndrome", 52, 1, 0, 0, MT_CQE_HAS_SYNDROME, HEX, PUBLIC, "the hardware's own error code"),
	CQE("hw_syndrome_type", 53, 1, 4, 4, MT_CQE_HAS_SYNDROME, HEX, PUBLIC, "which unit that code is from"),
	CQE("vendor_syndrome", 54, 1, 0, 0, MT_CQE_HAS_SYNDROME, HEX, PUBLIC, "ibv_wc's vendor_err"),
	CQE("syndrome", 55, 1, 0, 0, MT_CQE_HAS_SYNDROME, HEX, PUBLIC, "the error, from which status follows"),

	CQE_WHOLE("sop_drop_qpn", 56, 4, MT_CQE_HAS_QUEUE, HEX, PUBLIC, "wqe_opcode and qpn together"),
	CQE("wqe_opcode", 56, 1, 0, 0, MT_CQE_REQUESTER, DECIMAL, PUBLIC, "the operation that a requester completed"),
	CQE("qpn", 57, 3, 0, 0, MT_CQE_HAS_QUEUE, HEX, PUBLIC, "the QP"),
	CQE("wqe_counter", 60, 2, 0, 0, MT_CQE_HAS_QUEUE, DECIMAL, PUBLIC, "the WQE's index: in 64-byte blocks for a send"),
	CQE("signature", 62, 1, 0, 0, MT_CQE_WHOLE, DECIMAL, SECRET, "a checksum that depends on the place in the CQ"),
	CQE_WHOLE("op_own", 63, 1, 0, DECIMAL, PUBLIC, "opcode, format, solicited and owner together"),
	CQE("opcode", 63, 1, 4, 4, 0, DECIMAL, PUBLIC, "what kind of entry this is"),
	CQE("format", 63, 1, 2, 2, 0, DECIMAL, PUBLIC, "0 plain, 1 and 2 payload scattered into the entry, 3 compressed"),
	CQE("solicited", 63, 1, 1, 1, RECEIVED, DECIMAL, PUBLIC, "the sender asked for an event"),
	CQE("owner", 63, 1, 0, 1, 0, DECIMAL, PUBLIC, "the parity of the CQ's lap"),
	{ NULL },
};

#define WQE(name, segment, at, bytes, shift, bits, needs, style, privacy, help) \
	{ name, MT_SEG_##segment, at, bytes, shift, bits, needs, MT_##style, MT_##privacy, help, false }
#define WQE_WHOLE(name, segment, at, bytes, help) \
	{ name, MT_SEG_##segment, at, bytes, 0, 0, 0, MT_DECIMAL, MT_PUBLIC, help, true }

const struct mt_field mt_wqe_fields[] = {
	WQE("opmod", CTRL, 0, 1, 0, 0, 0, DECIMAL, PUBLIC, "modifies the opcode"),
	WQE("wqe_index", CTRL, 1, 2, 0, 0, 0, DECIMAL, PUBLIC, "a send's place in 64-byte blocks; a receive's in entries"),
	WQE("opcode", CTRL, 3, 1, 0, 0, 0, DECIMAL, PUBLIC, "the operation"),
	WQE("qpn", CTRL, 4, 3, 0, 0, 0, HEX, PUBLIC, "the QP"),
	WQE("ds", CTRL, 7, 1, 0, 6, 0, DECIMAL, PUBLIC, "the WQE's size in 16-byte units"),
	WQE("signature", CTRL, 8, 1, 0, 0, 0, DECIMAL, SECRET, "a checksum, under MLX5_QP_SIGNATURE"),
	WQE("dci_stream_channel_id", CTRL, 9, 2, 0, 0, MT_WQE_DC, DECIMAL, PUBLIC, "DC: the stream"),
	WQE_WHOLE("fm_ce_se", CTRL, 11, 1, "fence_mode, completion_mode and solicited together"),
	WQE("fence_mode", CTRL, 11, 1, 5, 3, 0, DECIMAL, PUBLIC, "4 fence, 3 strong ordering, 1 small fence"),
	WQE("completion_mode", CTRL, 11, 1, 2, 2, 0, DECIMAL, PUBLIC, "0 and 1 on error only, 2 always, 3 with an event"),
	WQE("solicited", CTRL, 11, 1, 1, 1, 0, DECIMAL, PUBLIC, "asks for an event at the receiver"),
	WQE("imm", CTRL, 12, 4, 0, 0, MT_WQE_HAS_IMM, DECIMAL, VALUE, "the immediate, read big-endian"),
	WQE("mkey", CTRL, 12, 4, 0, 0, MT_WQE_HAS_KEY, HEX, KEY, "the key to invalidate or change"),

	WQE("xrc_srqn", XRC, 0, 4, 0, 0, 0, HEX, PUBLIC, "XRC: the receiver's SRQ"),

	WQE("qkey", AV, 0, 4, 0, 0, MT_WQE_DATAGRAM, HEX, VALUE, "UD: the Q_Key"),
	WQE("dc_key", AV, 0, 8, 0, 0, MT_WQE_DC, HEX, VALUE, "DC: the target's access key"),
	WQE("av_extended", AV, 8, 1, 7, 1, 0, DECIMAL, PUBLIC, "the address vector has all 48 bytes"),
	WQE("remote_qpn", AV, 9, 3, 0, 0, 0, HEX, PUBLIC, "UD and DC: the destination QP"),
	WQE("stat_rate_sl", AV, 12, 1, 0, 0, 0, DECIMAL, PUBLIC, "static rate (bits 7:4) and service level"),
	WQE("fl_mlid", AV, 13, 1, 0, 0, 0, DECIMAL, PUBLIC, "the path bits of the source LID"),
	WQE("rlid", AV, 14, 2, 0, 0, 0, DECIMAL, IDENTITY, "the destination LID; with RoCE, the UDP source port"),
	WQE("rmac", AV_GLOBAL, 4, 6, 0, 0, 0, BYTES, IDENTITY, "RoCE: the destination MAC"),
	WQE("tclass", AV_GLOBAL, 10, 1, 0, 0, 0, DECIMAL, PUBLIC, "the traffic class"),
	WQE("hop_limit", AV_GLOBAL, 11, 1, 0, 0, 0, DECIMAL, PUBLIC, "the hop limit"),
	WQE_WHOLE("grh_gid_fl", AV_GLOBAL, 12, 4, "GRH (bit 30), gid_index and flow_label together"),
	WQE("gid_index", AV_GLOBAL, 12, 4, 20, 8, 0, DECIMAL, PUBLIC, "the source GID's index"),
	WQE("flow_label", AV_GLOBAL, 12, 4, 0, 20, 0, DECIMAL, PUBLIC, "the flow label"),
	WQE("rgid", AV_GLOBAL, 16, 16, 0, 0, 0, BYTES, IDENTITY, "the destination GID"),

	WQE("cs_flags", ETH, 4, 1, 0, 0, 0, DECIMAL, PUBLIC, "Ethernet: checksums to fill in (bit 6 layer 3, bit 7 layer 4)"),
	WQE("mss", ETH, 6, 2, 0, 0, 0, DECIMAL, PUBLIC, "Ethernet: the segment size of TSO"),
	WQE("inline_hdr_sz", ETH, 12, 2, 0, 0, 0, DECIMAL, PUBLIC, "Ethernet: bytes of header in the WQE"),

	WQE("remote_addr", REMOTE, 0, 8, 0, 0, 0, HEX, ADDRESS, "the address at the peer"),
	WQE("rkey", REMOTE, 8, 4, 0, 0, 0, HEX, KEY, "the key of that memory"),

	WQE("swap_add", ATOMIC, 0, 8, 0, 0, MT_WQE_HAS_OPERANDS, DECIMAL, VALUE, "the value to swap in or add"),
	WQE("compare", ATOMIC, 8, 8, 0, 0, MT_WQE_HAS_COMPARE, DECIMAL, VALUE, "the value to compare with"),

	WQE("umr_flags", UMR, 0, 1, 0, 0, 0, DECIMAL, PUBLIC, "UMR: inline (bit 7), and which checks to make"),
	WQE("klm_octowords", UMR, 4, 2, 0, 0, 0, DECIMAL, PUBLIC, "UMR: the translation list, in 16-byte units"),
	WQE("mkey_mask", UMR, 8, 8, 0, 0, 0, HEX, PUBLIC, "UMR: which parts of the key change"),

	WQE("next_wqe_index", SRQ_LINK, 2, 2, 0, 0, 0, DECIMAL, PUBLIC, "SRQ: the next free slot"),

	WQE("byte_count", POINTER, 0, 4, 0, 0, 0, DECIMAL, PUBLIC, "the first pointer's length; in a send, 0 is 2 GiB"),
	WQE("lkey", POINTER, 4, 4, 0, 0, 0, HEX, KEY, "the first pointer's key"),
	WQE("addr", POINTER, 8, 8, 0, 0, 0, HEX, ADDRESS, "the first pointer's address"),

	WQE("inline", INLINE, 0, 4, 31, 1, 0, DECIMAL, PUBLIC, "the data is in the WQE"),
	WQE("inline_bytes", INLINE, 0, 4, 0, 31, 0, DECIMAL, PUBLIC, "how much of it"),
	{ NULL },
};
/* clang-format on */
