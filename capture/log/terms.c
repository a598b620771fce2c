#include "capture/log/terms.h"

#include <errno.h>
#include <infiniband/verbs.h>

#include "trace/schema.h"

#define RDMA MT_SAYS_RDMA
#define FAILURE MT_SAYS_FAILURE
#define COMPLETION MT_SAYS_COMPLETION
#define WC_FIELD MT_SAYS_WC_FIELD
#define VAGUE MT_SAYS_VAGUE
#define DECIMAL MT_SAYS_DECIMAL
#define LEADS MT_SAYS_LEADS
#define TRAILS MT_SAYS_TRAILS
#define REQUESTER MT_SAYS_REQUESTER
#define RESPONDER MT_SAYS_RESPONDER
#define SEVERE MT_SAYS_SEVERE
#define FORM (MT_SAYS_FORM | RDMA | FAILURE)
#define ASYNC_EVENT (MT_SAYS_ASYNC | MT_SAYS_EVENT)
#define DEVICE (MT_SAYS_DEVICE | RDMA)
#define OTHER_DEVICE (DEVICE | MT_SAYS_OTHER_VENDOR)

#define STATUS(name) .field = MT_FIELD_NAMED, .value = IBV_WC_##name
#define EVENT(name) .field = MT_FIELD_EVENT, .value = IBV_EVENT_##name
#define CALL(name) .field = MT_FIELD_CALL, .text = #name
#define STATE(name) .field = MT_FIELD_NEW_STATE, .value = IBV_QPS_##name
#define CLUE(name) .field = MT_FIELD_CLUE, .value = MT_CLUE_##name
#define SUBJECT(name) .field = MT_FIELD_SUBJECT, .value = MT_SUBJECT_##name

/* clang-format off */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
static const struct mt_term terms[] = {
	/*
	 * The forms of known printers. The general terms below are read in their lines too, so a
	 * form captures only what those would miss or misread.
	 */
	{ "Got completion from peer {peer:a}", FORM | COMPLETION | DECIMAL, "NCCL" },
	{ "Got CQE with error (devIndex", FORM | LEADS | DECIMAL, "NCCL" },
	{ "error {status}, opcode {}", RDMA | DECIMAL, "NCCL" },
	{ "status={status} opcode={} len=", RDMA | DECIMAL, "NCCL" },
	{ "status=IBV_WC_{:w}({}) opcode=", RDMA | DECIMAL, "NCCL" },
	{ "Last error:", LEADS | MT_SAYS_LAST_ERROR },
	{ "NCCL error", LEADS | FAILURE, NULL, SUBJECT(NCCL) },
	{ "Error on {:w}:{:s} QP {qpn:x} wqe[{index}]:*(synd {syndrome:x} vend {vendor:x}",
	  FORM, "UCX" },
	{ "Error on QP {qpn:x} wqe[{index}]:*(synd {syndrome:x} vend {vendor:x}",
	  FORM, "UCX or SPDK" },
	{ "synd {syndrome:x} vend {vendor:x}", FORM | MT_SAYS_AWAITS, "UCX" },
	{ "synd {:x} vend {:x}*) opcode {op:w}", 0, "UCX" },
	{ "QP {qpn:x} wqe[{index}]:", FORM | TRAILS, "UCX" },
	{ "wqe[{}]: {op:w} ", 0, "UCX" },
	{ "send completion with error on qp", FORM | COMPLETION, "UCX" },
	{ "send completion with error:*qpn {:x} wrid", FORM | COMPLETION, "UCX" },
	{ "completion[{}] with error on", FORM | COMPLETION, "UCX" },
	{ "got completion with err:", FORM | COMPLETION, "DOCA or NVSHMEM" },
	{ "error polling*status number {status}", FORM | DECIMAL, "Open MPI" },
	{ "from {host:w} to: {peer:w}", 0 },
	{ "Failed status*: wr_id {} syndrom {vendor:x}", FORM | DECIMAL, "perftest" },
	{ "Failed status*({status}) for wr_id", FORM, "ibv_pingpong" },
	{ "bad completion with status: {status:x}", FORM },
	{ "DTO completion ERR", FORM | COMPLETION | DECIMAL, "DAPL" },
	{ "DTO operation posted for [{peer_rank}:{peer:w}]", FORM | TRAILS },
	{ "CQ error on {:w}*({status}):", FORM, "SPDK" },
	{ "Error on CQ {:x},*status: ({status})", FORM, "SPDK" },
	{ "WC error, qid {},*status: ({status})", FORM, "SPDK" },
	{ "abort requests after transport retry", MT_SAYS_IGNORE }, /* whatever the status was */
	{ "Unexpected CQE error syndrome {syndrome:x}", FORM | COMPLETION, "DPDK" },
	{ "SQN = {qpn} wqe_counter = {index}", REQUESTER },
	{ "RQN = {qpn} wqe_counter = {index}", RESPONDER },

	/* Linux: the mlx5 drivers */
	{ "WC error: {status},", FORM, "mlx5_ib" },
	{ "Requestor error cqe on cqn", FORM | LEADS | REQUESTER, "mlx5_ib" },
	{ "Responder error cqe on cqn", FORM | LEADS | RESPONDER, "mlx5_ib" },
	{ "pid {tid}): syndrome {syndrome:x}, vendor syndrome", FORM | MT_SAYS_ECHO, "mlx5_ib" },
	{ "Error cqe on cqn {:x}, ci {:x},*n {qpn:x},", FORM | COMPLETION, "mlx5e" },
	{ "opcode {opcode:x}, syndrome {syndrome:x}", 0 },
	{ "reg umr failed ({status})", FORM, "mlx5_ib", .field = MT_FIELD_OP, .value = MT_OP_UMR },
	{ "QP {qpn} error:*({vendor:x} {hw_type:x} {hw:x})", FORM | MT_SAYS_OF_QP, "mlx5_ib" },
	{ "CQ error on CQN {cqn:x}, syndrom% {syndrome:x}", FORM | ASYNC_EVENT, "mlx5_core",
	  EVENT(CQ_ERR) },
	{ "op_mod({:x}) failed,*status*({firmware_status:x}),*syndrome ({firmware_syndrome:x})",
	  FORM, "mlx5_core" },
	{ "async reg mr failed", MT_SAYS_IGNORE },
	{ "mlx5e_cq_error_event", MT_SAYS_IGNORE },

	/* Linux: the protocols above the driver */
	{ "for CQE {:s} failed with status", FORM | COMPLETION | DECIMAL, "NVMe-oF" },
	{ "ib_srp: failed {op:w}", FORM | COMPLETION | DECIMAL, "SRP" },
	{ "ib_srpt receiving failed for", FORM | COMPLETION | DECIMAL | RESPONDER, "SRP target" },
	{ "status={status}, wrid={:s} vend_err", FORM, "IPoIB" },
	{ "vender_err {vendor:x}", RDMA | WC_FIELD | DECIMAL, "krping" },
	{ "vend_err {vendor:x}", RDMA | WC_FIELD | DECIMAL, "iSER" },
	{ "rpcrdma: {op:w}:*({status}/{vendor:x})", FORM, "NFS" },
	{ "svcrdma: {op:w}*({status}/{vendor:x})", FORM, "NFS server" },
	{ "had status {status} (*vendor err {vendor:x}", FORM, "RDS" },

	/* Who printed a line */
	{ "NCCL WARN", RDMA | DECIMAL | SEVERE, "NCCL", SUBJECT(NCCL) },
	{ "NET/IB", RDMA | DECIMAL, "NCCL", SUBJECT(NCCL) },
	{ "UCX ERROR", RDMA | DECIMAL | SEVERE, "UCX", SUBJECT(UCX) },
	{ "UCX WARN", RDMA | DECIMAL | SEVERE, "UCX", SUBJECT(UCX) },
	{ "UCX DIAG", RDMA | DECIMAL, "UCX", SUBJECT(UCX) },
	{ "ib_mlx5_log.c", RDMA | MT_SAYS_MLX5, "UCX", SUBJECT(UCX) },
	{ "nvshmem", RDMA | DECIMAL, "NVSHMEM" },
	{ "ibrc.cpp", RDMA | DECIMAL, "NVSHMEM" },
	{ "btl_openib", RDMA | DECIMAL, "Open MPI", SUBJECT(MPI) },
	{ "dapl", RDMA | DECIMAL, "DAPL", SUBJECT(MPI) },
	{ "prov_err:", RDMA, "libfabric" },
	{ "worker_pool.cpp", RDMA | DECIMAL, "Mooncake" },
	{ "rdma_endpoint.cpp", RDMA | DECIMAL, "Mooncake" },
	{ "rdma_context.cpp", RDMA | DECIMAL, "Mooncake" },

	/* Words for RDMA, for a failure and for a completion */
	{ "rdma%", RDMA }, { "ibv", RDMA }, { "ib_", RDMA }, { "verbs", RDMA }, { "qp", RDMA },
	{ "hca", RDMA }, { "roce", RDMA }, { "infiniband", RDMA }, { "o2ib%", RDMA },
	{ "iser%", RDMA }, { "queue~pair", RDMA },
	{ "fail%", FAILURE }, { "err", FAILURE }, { "error%", FAILURE }, { "bad", FAILURE },
	{ "unable", FAILURE }, { "couldn", FAILURE }, { "could not", FAILURE },
	{ "cannot", FAILURE }, { "can't", FAILURE }, { "unexpected", FAILURE },
	{ "returned NULL", FAILURE },
	{ "completion%", MT_SAYS_MAYBE_COMPLETION },
	{ "completed with", MT_SAYS_MAYBE_COMPLETION }, { "wr~{:u} completed", COMPLETION },
	{ "work~completion%", COMPLETION | RDMA }, { "work~request", COMPLETION },
	{ "wc", COMPLETION }, { "wce", COMPLETION }, { "cqe", COMPLETION },
	{ "poll%~cq", COMPLETION | RDMA }, { "cq~poll%", COMPLETION | RDMA },
	{ "cq~status~{status:u}", RDMA }, { "cq~entry", COMPLETION },
	{ "send~completion", REQUESTER }, { "recv~completion", RESPONDER },
	{ "receive~completion", RESPONDER },
	{ "wr~id", WC_FIELD | RDMA },
	{ "exit%~status", 0 }, { "exit% with~status", 0 }, { "exit% with~error", 0 },
	{ "by peer", 0 },

	/* What names an error in a healthy log: probes, retries, counters, tests and compilers */
	{ "UCX DEBUG", MT_SAYS_GOES_ON }, { "UCX TRACE", MT_SAYS_GOES_ON },
	{ "retrying {}/{} after", MT_SAYS_GOES_ON },
	{ "req_cqe_{:w}", 0 }, { "resp_cqe_{:w}", 0 }, { "resp_local_length_error", 0 },
	{ "req_remote_{:w}", 0 }, { "resp_remote_{:w}", 0 },
	{ "test_{:w}", 0 }, { "RUN ] {:w}", 0 }, { "OK ] {:w}", 0 },
	{ "PASS: expected", MT_SAYS_IGNORE }, { "warning: enumeration value", MT_SAYS_IGNORE },

	/* The status. Those of libibverbs are added to these. */
	{ "status", MT_SAYS_STATUS_WORD },
	{ "status~{number:u}", 0 }, { "status~code~{number:u}", 0 },
	{ "status~is~{number:u}", 0 }, { "status~number~{number:u}", 0 },
	{ "err%~{code:u}", 0 }, { "err%~code~{code:u}", 0 }, { "failed~with~{code:u}", 0 },
	{ "IBV_WC_SUCCESS ({status} vs", RDMA },
	{ "WR~flushed", 0, NULL, STATUS(WR_FLUSH_ERR) },
	{ "work~request~flush%", 0, NULL, STATUS(WR_FLUSH_ERR) },
	{ "memory~bind~operation~error", 0, NULL, STATUS(MW_BIND_ERR) },
	{ "transport~retry~count%~exceeded", 0, NULL, STATUS(RETRY_EXC_ERR) },
	{ "RNR~retry~count%~exceeded", 0, NULL, STATUS(RNR_RETRY_EXC_ERR) },
	{ "RNR~retry~exceeded", 0, NULL, STATUS(RNR_RETRY_EXC_ERR) },
	{ "retry~exceeded", VAGUE, NULL, STATUS(RETRY_EXC_ERR) },
	{ "invalid~request~error", VAGUE, NULL, STATUS(REM_INV_REQ_ERR) },
	{ "operation~aborted", VAGUE, NULL, STATUS(REM_ABORT_ERR) },

	/* What stands near a status */
	{ "vend%~err%~{vendor:u}", WC_FIELD }, { "vend%~err%~code~{vendor:u}", WC_FIELD },
	{ "vend%~err%~synd%~{vendor:u}", WC_FIELD }, { "vend%~synd%~{vendor:u}", WC_FIELD },
	{ "vend%~code~{vendor:u}", 0 }, { "vend%~{vendor:u}", 0 },
	{ "synd%~{syndrome:x}", 0 },
	{ "hw_synd {hw_type}/{hw}", 0 }, { "hw~err%~synd%~{hw:x}", 0 }, { "hw {hw:x})", 0 },
	{ "hw~synd%~type~{hw_type:x}", 0 },
	{ "wqe_counter={raw_index:n}", WC_FIELD },
	{ "wqe_qpn={raw_qpn:x}", WC_FIELD }, { "wqe_opcode_qpn={raw_qpn:x}", WC_FIELD },
	{ "qp~num%~{qpn:u}", 0 }, { "qpn%~{qpn:u}", RDMA }, { "qp~{qpn:u}", 0 },
	{ "lqpn~{qpn:u}", 0 }, { "cqn~{cqn:u}", 0 },
	{ "rqpn~{peer_qpn:u}", 0 }, { "remote~qp%~{peer_qpn:u}", 0 },
	{ "remote~qp~num~{peer_qpn:u}", 0 }, { "dest~qp%~{peer_qpn:u}", 0 },
	{ "dest~qp~num~{peer_qpn:u}", 0 }, { "peer~qp%~{peer_qpn:u}", 0 },
	{ "peer~qp~num~{peer_qpn:u}", 0 }, { "src~qp%~{:u}", 0 },
	{ "rlid~{peer_lid:n}", 0 }, { "dlid~{peer_lid:n}", 0 },
	{ "va {:x} len {length}", 0 }, { "reqSize={length}", 0 }, { "length~{length}", 0 },
	{ "lkey~{lkey:n}", 0 }, { "rkey~{rkey:n}", RDMA },
	{ "RECV for CQE", 0, NULL, .field = MT_FIELD_OP, .value = MT_OP_RECV },
	{ "SEND for CQE", 0, NULL, .field = MT_FIELD_OP, .value = MT_OP_SEND },
	{ "READ for CQE", 0, NULL, .field = MT_FIELD_OP, .value = MT_OP_RDMA_READ },
	{ "WRITE for CQE", 0, NULL, .field = MT_FIELD_OP, .value = MT_OP_RDMA_WRITE },
	{ "MEMREG for CQE", 0, NULL, .field = MT_FIELD_OP, .value = MT_OP_UMR },
	{ "LOCAL_INV for CQE", 0, NULL, .field = MT_FIELD_OP, .value = MT_OP_UMR },
	{ "rdma {op:w} failure:", RDMA }, { "isert_print_wc: {op:w} failure:", 0 },
	{ "iser_err_comp: {op:w} failure:", 0 },
	/* NCCL's "Recv" does not give the side, since a receiver writes to its peer too. */
	{ "Send)", REQUESTER }, { "req_type=Send", REQUESTER },
	{ "peer{peer:a}", 0 }, { "peer~nic{peer:a}", 0 }, { "peer~addr%{peer:a}", 0 },
	{ "peer~host%{peer:a}", 0 }, { "peer~ip{peer:a}", 0 }, { "remote~host%{peer:a}", 0 },
	{ "remote~ip{peer:a}", 0 }, { "remote~node{peer:a}", 0 },
	{ "peer~rank~{peer_rank}", 0 }, { "remote~rank~{peer_rank}", 0 },
	{ "to~rank~{peer_rank}", 0 }, { "from~rank~{peer_rank}", 0 },
	{ "dst~rank~{peer_rank}", 0 }, { "dest%~rank~{peer_rank}", 0 },
	{ "local~rank~{}", 0 }, { "rank~{rank}", 0 }, { "pid {tid}):", 0 },
	{ "local~gid{gid:a}", 0 }, { "sgid{gid:a}", 0 }, { "dgid{peer_gid:a}", 0 },
	{ "remote~gids{peer_gid:a}", 0 }, { "remote~gid{peer_gid:a}", 0 },
	{ "gid~index~{gid_index}", 0 }, { "sgid~index~{gid_index}", 0 },
	{ "on port {port}", 0 },

	/* Devices. udev's names for RoCE and InfiniBand devices do not say whose they are. */
	{ "hca {device:w}", 0 }, { "on dev {device:w}", 0 }, { "infiniband {device:w}:", 0 },
	{ "mlx5_core {device:s}", RDMA | MT_SAYS_MLX5, NULL, SUBJECT(KERNEL) },
	{ "mlx5_{}", DEVICE | MT_SAYS_MLX5 }, { "mlx5_bond_{}", DEVICE | MT_SAYS_MLX5 },
	{ "mlx5_ib{}", DEVICE | MT_SAYS_MLX5 },
	{ "rocep{}", DEVICE | MT_SAYS_ROCE }, { "roceo{}", DEVICE | MT_SAYS_ROCE },
	{ "ibp{}", DEVICE | MT_SAYS_INFINIBAND },
	{ "mlx4_{}", OTHER_DEVICE }, { "mthca{}", OTHER_DEVICE }, { "bnxt_re{}", OTHER_DEVICE },
	{ "bnxt_re_bond{}", OTHER_DEVICE }, { "rdmap{}", OTHER_DEVICE }, { "efa_{}", OTHER_DEVICE },
	{ "irdma{}", OTHER_DEVICE }, { "iwp{}", OTHER_DEVICE }, { "hfi1_{}", OTHER_DEVICE },
	{ "qib{}", OTHER_DEVICE }, { "qedr{}", OTHER_DEVICE }, { "cxgb4_{}", OTHER_DEVICE },
	{ "erdma_{}", OTHER_DEVICE }, { "ionic_{}", OTHER_DEVICE }, { "hns_{}", OTHER_DEVICE },
	{ "mana_{}", OTHER_DEVICE }, { "xscale_{}", OTHER_DEVICE }, { "rxe~{}", OTHER_DEVICE },
	{ "siw~{}", OTHER_DEVICE },

	/* Asynchronous events. Those of libibverbs are added to the kernel's. */
	{ "async%", MT_SAYS_ASYNC }, { "event", MT_SAYS_EVENT },
	{ "event~{event_number:u}", 0 }, { "event~type~{event_number:u}", 0 },
	{ "got~async~event~{event_number:u}", ASYNC_EVENT | RDMA },
	{ "qp~event~{event_number:u}", ASYNC_EVENT }, { "qp~event", ASYNC_EVENT },
	{ "QP~fatal~error", VAGUE, NULL, EVENT(QP_FATAL) },
	{ "QP~request~error", VAGUE, NULL, EVENT(QP_REQ_ERR) },
	{ "QP~access~error", VAGUE, NULL, EVENT(QP_ACCESS_ERR) },
	{ "device~fatal~error", VAGUE, NULL, EVENT(DEVICE_FATAL) },
	{ "SRQ~error", VAGUE, NULL, EVENT(SRQ_ERR) },
	{ "GID~changed", VAGUE, NULL, EVENT(GID_CHANGE) },

	/* Set-up calls, by name or in words. libc's wordings of errno are added. */
	{ "modify%~qp", RDMA, NULL, CALL(ibv_modify_qp) },
	{ "modify% {:w} QP", RDMA, NULL, CALL(ibv_modify_qp) },
	{ "connecting QP", RDMA, NULL, CALL(ibv_modify_qp) },
	{ "reg~mr", RDMA, NULL, CALL(ibv_reg_mr) },
	{ "reg~dmabuf~mr", RDMA, NULL, CALL(ibv_reg_dmabuf_mr) },
	{ "register%~MR", RDMA, NULL, CALL(ibv_reg_mr) },
	{ "allocate MR", RDMA, NULL, CALL(ibv_reg_mr) },
	{ "register%~memory", 0, NULL, CALL(ibv_reg_mr) },
	{ "creat%~qp", RDMA, NULL, CALL(ibv_create_qp) },
	{ "creat% {:w} QP", RDMA, NULL, CALL(ibv_create_qp) },
	{ "creat%~queue~pair", RDMA, NULL, CALL(ibv_create_qp) },
	{ "creat%~cq", RDMA, NULL, CALL(ibv_create_cq) },
	{ "create~completion~queue", 0, NULL, CALL(ibv_create_cq) },
	{ "create~srq", RDMA, NULL, CALL(ibv_create_srq) },
	{ "create~ah", RDMA, NULL, CALL(ibv_create_ah) },
	{ "INIT", 0, NULL, STATE(INIT) }, { "RTR", 0, NULL, STATE(RTR) },
	{ "RTS", 0, NULL, STATE(RTS) },
	{ "errno~{errno}", 0 }, { "err(-{errno})", 0 }, { "ret%~{code:u}", 0 },
	{ "rc~{code:u}", 0 },

	/* Lines that may be the cause of an error */
	{ "IO_PAGE_FAULT", 0, NULL, CLUE(IOMMU_FAULT) },
	{ "DMAR:*fault addr", 0, NULL, CLUE(IOMMU_FAULT) },
	{ "smmu*event {:x} received", 0, NULL, CLUE(IOMMU_FAULT) },
	{ "mlx5_core*Link down", 0, NULL, CLUE(LINK_DOWN) },
	{ "RLIMIT_MEMLOCK is", 0, NULL, CLUE(MEMLOCK) },
	{ "memory: Killed process", 0, NULL, CLUE(PROCESS_DIED) },
	{ "CUDA out of memory", 0, NULL, CLUE(PROCESS_DIED) },
	{ "Segmentation fault", 0, NULL, CLUE(PROCESS_DIED) },
	{ "health compromised", 0, NULL, CLUE(DEVICE_HEALTH) },
	{ "firmware internal error", 0, NULL, CLUE(DEVICE_HEALTH) },

	/* What else the text may be */
	{ "Traceback (most recent", 0, NULL, SUBJECT(PYTHON) },
	{ "mpirun", 0, NULL, SUBJECT(MPI) }, { "MPI_ABORT", 0, NULL, SUBJECT(MPI) },
	{ "Linux version", 0, NULL, SUBJECT(KERNEL) }, { "kernel:", 0, NULL, SUBJECT(KERNEL) },
	{ "Call Trace:", 0, NULL, SUBJECT(KERNEL) },
	{ "hca_id:", 0, NULL, SUBJECT(PORT_LISTING) }, { "CA type:", 0, NULL, SUBJECT(PORT_LISTING) },
	{ "BW average", 0, NULL, SUBJECT(PERFTEST) }, { "Dual-port :", 0, NULL, SUBJECT(PERFTEST) },
	{ "UCX INFO", 0, NULL, SUBJECT(UCX) }, { "NCCL INFO", 0, NULL, SUBJECT(NCCL) },
	{ "RDMA_CM_EVENT_", 0, NULL, SUBJECT(RDMA_CM) },
	{ "NET/Socket : Using", 0, NULL, SUBJECT(NCCL_SOCKETS) },
	{ "collective operation timeout", 0, NULL, SUBJECT(WATCHDOG) },
	{ "No IB devices found", 0, NULL, SUBJECT(NO_DEVICE) },
	{ "include <", 0, NULL, SUBJECT(SOURCE_CODE) },
	{ "DOCTYPE html", 0, NULL, SUBJECT(WEB_PAGE) },
	{ "cqn,qpn,opcode,", 0, NULL, SUBJECT(OUR_TABLE) },
	{ "qpn,opcode,length,", 0, NULL, SUBJECT(OUR_TABLE) },
};
/* clang-format on */

/* As ibv_event_type_str() gives them. */
static const char *const event_words[] = {
	"CQ error",
	"local work queue catastrophic error",
	"invalid request local work queue error",
	"local access violation work queue error",
	"communication established",
	"send queue drained",
	"path migrated",
	"path migration request error",
	"local catastrophic error",
	"port active",
	"port error",
	"LID change",
	"P_Key change",
	"SM change",
	"SRQ catastrophic error",
	"SRQ limit reached",
	"last WQE reached",
	"client reregistration",
	"GID table change",
	"WQ fatal",
};

_Static_assert(MT_COUNT(terms) + 2 * (MT_COUNT(event_words) + IBV_WC_TM_RNDV_INCOMPLETE) + 100 <
		       MT_TERMS_MAX,
	       "the index has room for the names and wordings, 50 of errno among them");

static void add(struct mt_term_index *index, const struct mt_term *term)
{
	uint16_t *link = &index->first[term->pattern[0] & 31][term->pattern[1] & 31];

	if (index->count == MT_TERMS_MAX - 1)
		return;
	while (*link)
		link = &index->next[*link];
	*link = ++index->count;
	index->terms[*link] = *term;
}

/* Its words may be joined in any way: "remote access", "REMOTE_ACCESS", "RemoteAccess". */
static void add_words(struct mt_term_index *index, const char *words, uint32_t cues,
		      enum mt_term_field field, uint32_t value)
{
	char *pattern = index->patterns[MT_MIN(index->count + 1, MT_TERMS_MAX - 1)];

	mt_copy_text(pattern, MT_TERM_CHARS_MAX, words);
	for (char *at = pattern + 2; (at = strpbrk(at, " _"));)
		*at = '~';
	add(index, &(struct mt_term){ pattern, cues, NULL, field, value, NULL });
}

static void add_statuses(struct mt_term_index *index)
{
	for (uint32_t status = 1; status <= IBV_WC_TM_RNDV_INCOMPLETE; status++) {
		const bool rare = status >= IBV_WC_INV_EECN_ERR;
		const bool vague =
			rare || status == IBV_WC_BAD_RESP_ERR || status == IBV_WC_REM_ABORT_ERR;

		add_words(index, mt_status_name(status), MT_SAYS_NAME | (rare ? VAGUE : 0),
			  MT_FIELD_NAMED, status);
		add_words(index, mt_status_text(status), vague ? VAGUE : 0, MT_FIELD_NAMED, status);
	}
}

void mt_term_index_init(struct mt_term_index *index)
{
	memset(index, 0, sizeof(*index));
	for (size_t i = 0; i < MT_COUNT(terms); i++)
		add(index, &terms[i]);
	add_statuses(index);
	for (uint32_t type = 0; type < MT_COUNT(event_words); type++) {
		const char *words = event_words[type];
		const bool vague = !strstr(words, "work queue") && !strstr(words, "catastrophic");

		add_words(index, mt_async_event_name(type), MT_SAYS_NAME | VAGUE, MT_FIELD_EVENT,
			  type);
		add_words(index, words, vague ? VAGUE : 0, MT_FIELD_EVENT, type);
	}
	for (uint32_t error = 1; error <= EREMOTEIO; error++) {
		if (!mt_errno_name(error))
			continue;
		add_words(index, mt_errno_name(error), 0, MT_FIELD_ERRNO, error);
		add_words(index, strerror((int)error), 0, MT_FIELD_ERRNO, error);
	}
}

enum mt_term_field mt_term_field_of(const struct mt_capture *capture)
{
	static const char *const names[MT_TERM_FIELDS] = {
		[MT_FIELD_STATUS] = "status",
		[MT_FIELD_NUMBER] = "number",
		[MT_FIELD_CODE] = "code",
		[MT_FIELD_SYNDROME] = "syndrome",
		[MT_FIELD_VENDOR] = "vendor",
		[MT_FIELD_HW] = "hw",
		[MT_FIELD_HW_TYPE] = "hw_type",
		[MT_FIELD_OPCODE] = "opcode",
		[MT_FIELD_OP] = "op",
		[MT_FIELD_QPN] = "qpn",
		[MT_FIELD_CQN] = "cqn",
		[MT_FIELD_INDEX] = "index",
		[MT_FIELD_RAW_QPN] = "raw_qpn",
		[MT_FIELD_RAW_INDEX] = "raw_index",
		[MT_FIELD_LENGTH] = "length",
		[MT_FIELD_LKEY] = "lkey",
		[MT_FIELD_RKEY] = "rkey",
		[MT_FIELD_PORT] = "port",
		[MT_FIELD_RANK] = "rank",
		[MT_FIELD_TID] = "tid",
		[MT_FIELD_PEER_QPN] = "peer_qpn",
		[MT_FIELD_PEER_LID] = "peer_lid",
		[MT_FIELD_PEER_RANK] = "peer_rank",
		[MT_FIELD_GID_INDEX] = "gid_index",
		[MT_FIELD_EVENT_NUMBER] = "event_number",
		[MT_FIELD_ERRNO] = "errno",
		[MT_FIELD_FIRMWARE_STATUS] = "firmware_status",
		[MT_FIELD_FIRMWARE_SYNDROME] = "firmware_syndrome",
		[MT_FIELD_DEVICE] = "device",
		[MT_FIELD_HOST] = "host",
		[MT_FIELD_PEER] = "peer",
		[MT_FIELD_GID] = "gid",
		[MT_FIELD_PEER_GID] = "peer_gid",
	};

	for (uint32_t field = 0; field < MT_TERM_FIELDS; field++)
		if (names[field] && mt_capture_is(capture, names[field]))
			return (enum mt_term_field)field;
	return MT_FIELD_NONE;
}
