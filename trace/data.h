/*
 * What the records that are not device bytes hold. These structures are the file format: they are
 * little-endian, have no padding, and change only by growing at the end. 0 means unknown unless a
 * comment says otherwise. Each member has a row in trace/schema.c. Usable from the shim.
 */
#ifndef MT_TRACE_DATA_H
#define MT_TRACE_DATA_H

#include "hw/wqe.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "records are stored as they are");

#define MT_FRAMES_MAX 15
#define MT_WR_SGE_MAX 32

struct mt_wr_data {
	uint32_t opcode; /* enum ibv_wr_opcode; 0 in a receive */
	/* enum ibv_send_flags; IBV_SEND_SIGNALED is set under sq_sig_all too. */
	uint32_t send_flags;
	uint32_t imm; /* in host order; or the key to invalidate */
	uint32_t rkey;
	uint64_t remote_addr;
	uint64_t length;
	uint64_t compare_add, swap;
	uint32_t remote_qpn, remote_qkey;
	uint32_t sge_count; /* 0 when inline */
	uint32_t reserved;
	struct mt_sge sges[MT_WR_SGE_MAX];
};

/* As struct ibv_wc. */
struct mt_wc_data {
	uint32_t status, opcode, vendor_err, byte_len;
	uint32_t imm; /* in host order; or the key that was invalidated */
	uint32_t qpn, src_qp, wc_flags;
	uint64_t timestamp;
};

enum mt_wire_flag {
	MT_WIRE_COMPLETED = 1 << 0, /* duration_ns and status are valid */
	MT_WIRE_PARTIAL = 1 << 1, /* packets of it are missing, so length may be short */
	MT_WIRE_SOLICITED = 1 << 2,
};

/* A request rebuilt from packets. The record's time is that of its first packet. */
struct mt_wire_message_data {
	uint64_t duration_ns; /* to its acknowledgement or last response */
	uint64_t length;
	uint64_t remote_addr;
	uint32_t rkey, imm;
	uint32_t op; /* enum mt_op */
	uint32_t flags; /* enum mt_wire_flag */
	uint32_t status; /* enum ibv_wc_status */
	uint32_t first_psn, packets, retransmitted_packets;
	uint32_t source_qpn; /* MT_NO_NUMBER if unknown */
	uint32_t destination_qpn;
	uint8_t source[16], destination[16]; /* GIDs, or a LID in the last two bytes */
	/* Of its first packet. On Ethernet the service level is the VLAN's priority. */
	uint8_t service_level, traffic_class; /* the class is without its ECN bits */
	uint16_t pkey;
	uint32_t flow_label; /* on RoCE v2, one that gives its UDP source port */
};

enum mt_wire_event {
	MT_WIRE_NAK = 1,
	MT_WIRE_RNR,
	MT_WIRE_RETRANSMISSION,
	MT_WIRE_CNP,
	MT_WIRE_ECN,
	MT_WIRE_PFC,
	MT_WIRE_UNKNOWN_OPCODE,
	MT_WIRE_PSN_REUSED, /* by a new request, which the responder takes for a duplicate */
	MT_WIRE_EVENT_COUNT,
};

/* Its origin and number are those of the messages that it delays. */
struct mt_wire_event_data {
	uint64_t wait_ns; /* what an RNR NAK asks for */
	uint32_t event; /* enum mt_wire_event */
	uint32_t code; /* the AETH syndrome, the BTH opcode, or the priorities paused */
	uint32_t psn;
	uint32_t destination_qpn; /* of those messages */
	/* Of those messages; a pause has only its sender's MAC. */
	uint8_t source[16], destination[16];
	/* In units of 512 bit times: a capture does not know the link's speed. */
	uint32_t pause_quanta;
	uint32_t reserved;
};

enum mt_error_line_flag {
	MT_LINE_HAS_STATUS = 1 << 0,
	MT_LINE_HAS_SYNDROME = 1 << 1,
	MT_LINE_HAS_VENDOR = 1 << 2,
	MT_LINE_HAS_HW = 1 << 3,
	MT_LINE_HAS_OP = 1 << 4, /* never from wc.opcode, which is undefined after an error */
	MT_LINE_HAS_INDEX = 1 << 5,
	MT_LINE_REQUESTER = 1 << 6,
	MT_LINE_RESPONDER = 1 << 7,
	/* The number was read as decimal, but its printer may have meant hex. */
	MT_LINE_STATUS_MAY_BE_HEX = 1 << 8,
	MT_LINE_VENDOR_MAY_BE_HEX = 1 << 9,
	MT_LINE_QPN_MAY_BE_HEX = 1 << 10,
	MT_LINE_VENDOR_MAY_BE_DECIMAL = 1 << 11, /* and the reverse */
	MT_LINE_HAS_PEER_RANK = 1 << 12,
	MT_LINE_OF_QP = 1 << 13, /* the kernel read it from the QP; there may be no completion */
	MT_LINE_LAST_ERROR = 1 << 14, /* an exception quotes it as NCCL's last error */
	/* What it or an earlier line says of the NIC and its link. */
	MT_LINE_OTHER_VENDOR = 1 << 15,
	MT_LINE_ROCE = 1 << 16,
	MT_LINE_INFINIBAND = 1 << 17,
	MT_LINE_LINK_LOCAL = 1 << 18, /* in words that replace a GID */
};

/* A failed completion that a program described in words. */
struct mt_error_line_data {
	uint32_t flags; /* enum mt_error_line_flag */
	uint32_t op; /* enum mt_op */
	uint8_t status, syndrome, vendor_syndrome, hw_syndrome;
	uint16_t wqe_counter;
	uint8_t hw_syndrome_type, reserved;
	char reporter[16]; /* "NCCL" */
	char peer[96];
	char text[384];
	uint8_t gid[16], peer_gid[16];
	uint32_t peer_qpn, peer_lid, peer_rank;
	uint32_t lkey, rkey;
	uint32_t reserved_2;
	uint64_t length; /* of the request; never wc.byte_len, which is undefined after an error */
};

enum mt_clue {
	MT_CLUE_IOMMU_FAULT = 1,
	MT_CLUE_LINK_DOWN,
	MT_CLUE_MEMLOCK, /* a warning about the limit on locked memory */
	MT_CLUE_PROCESS_DIED,
	MT_CLUE_DEVICE_HEALTH,
	MT_CLUE_COUNT,
};

/* A line of a log that is no RDMA error, but may be the cause of one. */
struct mt_clue_line_data {
	uint32_t clue; /* enum mt_clue */
	char text[252];
};

enum mt_event {
	MT_CREATE = 1, /* for a process: it starts */
	MT_MODIFY,
	MT_DESTROY, /* for a process: it ends, and with it all its queues */
};

/* Who did it. The thread is the record's. */
struct mt_site {
	uint32_t event; /* enum mt_event */
	int32_t cpu; /* -1 if unknown */
	/*
	 * Return addresses, innermost first, up to a 0; see MT_MODULE. Scrubbing leaves none, but
	 * after the 0 a number that is equal for equal stacks.
	 */
	uint64_t frames[MT_FRAMES_MAX];
};

enum mt_ending {
	MT_ENDING_UNKNOWN,
	MT_EXITED,
	MT_SIGNALED,
	MT_EXECUTED
};

struct mt_process_data {
	uint32_t event; /* enum mt_event */
	uint32_t ending; /* enum mt_ending */
	uint32_t code; /* the exit status or the signal */
	uint32_t parent_pid;
	char command[4080];
};

struct mt_device_data {
	uint64_t clock_khz;
	uint64_t node_guid;
	uint32_t vendor_id, part_id;
	uint32_t link_layer; /* enum mt_link_layer */
	uint32_t link_mbps, mtu_bytes, lid;
	char firmware[64];
	char provider[32];
};

struct mt_cq_data {
	struct mt_site site;
	uint32_t entries, entry_bytes;
	uint32_t create_flags; /* as the kernel got them */
	uint32_t has_channel;
	uint64_t empty_polls; /* so far */
};

enum mt_queue_flag {
	MT_HAS_USER_INDEX = 1 << 0,
};

/*
 * About ten times a second while a process has a CQ: one for each CQ that was polled in vain since
 * the last, or else one for the process.
 */
struct mt_polling_data {
	uint64_t empty_polls; /* in the interval */
	uint64_t interval_ns; /* since the process's previous note */
	uint32_t uncounted_cqs; /* live ones whose polls the recorder cannot see */
	uint32_t reserved;
};

enum mt_gid_type {
	MT_GID_UNKNOWN,
	MT_GID_IB_OR_ROCE_V1,
	MT_GID_ROCE_V2,
};

/* Every record of a QP holds all that is known of it by then. */
struct mt_qp_data {
	struct mt_site site;
	uint32_t type; /* enum mt_qp_type */
	uint32_t state; /* enum ibv_qp_state */
	uint32_t pd; /* any number that tells the origin's protection domains apart */
	uint32_t send_cqn, recv_cqn, srqn; /* MT_NO_NUMBER if none */
	uint32_t max_send_wr, max_recv_wr, max_send_sge, max_recv_sge, max_inline_bytes;
	uint32_t signal_all;
	uint32_t access; /* enum ibv_access_flags */
	uint32_t port, mtu_bytes, qkey;
	uint32_t peer_qpn; /* MT_NO_NUMBER until connected */
	uint32_t lid, peer_lid;
	uint32_t send_psn, recv_psn;
	uint8_t timeout, retry_count, rnr_retry, min_rnr_timer; /* as in ibv_qp_attr */
	uint8_t max_rd_atomic, max_dest_rd_atomic, service_level, traffic_class;
	uint32_t gid_index;
	uint8_t gid[16], peer_gid[16];
	uint32_t flags; /* enum mt_queue_flag */
	uint32_t user_index; /* the srqn_uidx of its CQEs. Each verbs context counts from 0 */
	uint32_t pkey; /* the value at its P_Key index, with the bit for full membership */
	uint32_t gid_type; /* enum mt_gid_type, of its GID index */
	uint32_t flow_label; /* 0 if the program left it to the kernel */
	uint32_t ece; /* the options of enhanced connection establishment, if the program set any */
	uint32_t out_of_order; /* MLX5DV_QP_CREATE_OOO_DP */
	uint32_t reserved;
};

struct mt_srq_data {
	struct mt_site site;
	uint32_t pd, max_wr, max_sge, limit;
	uint32_t flags; /* enum mt_queue_flag */
	/* An XRC or tag-matching SRQ has a user index and a CQ of its own. */
	uint32_t user_index, cqn;
	uint32_t reserved;
};

struct mt_mr_data {
	struct mt_site site;
	uint64_t addr; /* as WQEs name it: the iova */
	uint64_t length;
	uint32_t lkey, rkey;
	uint32_t access; /* enum ibv_access_flags */
	uint32_t pd;
	uint32_t dmabuf;
	uint32_t indirect; /* a key that maps other keys' memory, or that UMR WQEs may change */
	/* If it is an alias of one other key: that key, and the address there that addr stands for.
	 */
	uint64_t target_addr;
	uint32_t target_key;
	uint16_t gpu; /* a dma-buf, or an address that the CPU cannot read */
	uint16_t data_direct;
};

/* The NIC's clock read ticks at the record's time, give or take error_ns. */
struct mt_clock_data {
	uint64_t ticks;
	uint64_t khz;
	uint64_t error_ns;
	uint64_t realtime_ns; /* its real-time clock at the same moment */
};

enum mt_element {
	MT_OF_DEVICE,
	MT_OF_PORT,
	MT_OF_CQ,
	MT_OF_QP,
	MT_OF_SRQ
};

struct mt_async_data {
	uint32_t type; /* enum ibv_event_type */
	uint32_t element; /* enum mt_element */
	/* The rest comes only from logs. */
	uint32_t flags; /* enum mt_error_line_flag */
	uint32_t cq_syndrome; /* of the kernel's "CQ error on CQN" */
	char reporter[16];
};

enum mt_loss {
	MT_LOSS_DROPPED = 1, /* the collector, or the packet capture, fell behind */
	MT_LOSS_NOT_SEEN, /* a queue that the program drove directly */
	MT_LOSS_FALLBACK, /* a queue's bytes failed the self-check; verbs records follow */
	MT_LOSS_WINDOW, /* entries left out on purpose: by rotation, a window or a filter */
	MT_LOSS_TEXT, /* torn, cut or ambiguous text */
	MT_LOSS_INTERLEAVED, /* text whose writers mixed their rows */
	MT_LOSS_BLOCK, /* a damaged part of a trace; it may have held records of any origin */
	MT_LOSS_CUT, /* the input ends early */
	MT_LOSS_COUNT,
};

/* As the position of an MT_LOSS_WINDOW: requests were left out whole, with their completions. */
#define MT_WHOLE_REQUESTS 1

/* The position of an MT_LOSS_DROPPED is for how many ns from its time entries may be missing. */
struct mt_loss_data {
	uint64_t entries; /* how many; 0 if unknown */
	uint32_t cause; /* enum mt_loss */
	uint32_t element; /* enum mt_element: what the record's number is */
	char text[496]; /* what happened and where, for the user; without the input's name */
};

enum mt_topic {
	MT_INFO_SETTING = 1, /* versions, the kernel, the recorder's options */
	MT_INFO_VARIABLE, /* of the environment */
	MT_INFO_COUNTER_BEFORE, /* number is the port, and value is decimal */
	MT_INFO_COUNTER_AFTER,
	MT_INFO_NOTE,
	MT_TOPIC_COUNT,
};

struct mt_info_data {
	uint32_t topic; /* enum mt_topic */
	char name[76];
	char value[1024];
};

/* A call that was to make, change or destroy an object, and was refused. */
struct mt_failed_call_data {
	struct mt_site site;
	uint32_t error; /* Linux's errno */
	uint32_t by_library; /* the provider refused it without asking the kernel */
	uint64_t addr, length; /* of memory that was to be registered */
	uint64_t memlock_bytes; /* RLIMIT_MEMLOCK; UINT64_MAX if there is no limit */
	uint32_t state, new_state; /* of a QP that was to be modified; enum ibv_qp_state */
	uint32_t peer_lid; /* these two are the address that was given, if any */
	uint32_t reserved;
	uint8_t peer_gid[16];
	char call[32]; /* "ibv_create_qp" */
	char arguments[256]; /* as "qp_type=RC max_send_wr=64", without addresses or keys */
	/* The rest comes only from logs, where call may be a firmware command: "CREATE_MKEY". */
	uint32_t flags; /* enum mt_error_line_flag */
	uint32_t firmware_status, firmware_syndrome;
	uint32_t reserved_2;
	uint8_t gid[16];
	char reporter[16];
	char text[384];
};

/* A binary that is mapped into the process. It comes before the first frame that lies in it. */
struct mt_module_data {
	uint64_t start, end;
	uint64_t bias; /* a frame less this is an address in the file */
	uint32_t build_id_bytes;
	uint8_t build_id[36];
	char path[1024];
};

#endif
