#include "analyze/explain/checks.h"

#define CAUSE(name) [MT_LIKELY_##name]

/* clang-format off */
static const struct {
	const char *text, *check;
} causes[MT_LIKELY_COUNT] = {
	CAUSE(MTU) = {
		"The two ends' MTUs differ, so a message of more than one packet arrives in pieces of the wrong size.",
		"Compare active_mtu in 'ibv_devinfo' on both hosts, and the path_mtu that each QP is given. On RoCE it follows the interface's MTU ('ip link')." },
	CAUSE(PEER_DIED) = {
		"The peer died or its QP had failed, so it no longer answers.",
		"See whether the peer failed first: in its own log, and with 'dmesg -T' on its host for an out-of-memory kill." },
	CAUSE(LINK_LOCAL) = {
		"A link-local GID was chosen, which no router forwards: the GID index is wrong, or the port has no IP address.",
		"List the GIDs with 'show_gids' or 'ibv_devinfo -v', and choose a port and a RoCE v2 index that have an IP address." },
	CAUSE(RAIL) = {
		"The two ports are on different rails or subnets, with no route between them.",
		"From the RDMA port's interface, 'ping -I INTERFACE' the peer's address, and run 'ib_write_bw -d DEVICE -x INDEX' between the same two ports." },
	CAUSE(GID) = {
		"A wrong GID index, port or rail was chosen, or the ends' GID types differ (RoCE v1 and v2).",
		"Compare 'show_gids' or 'ibv_devinfo -v' on both hosts, and run 'ib_write_bw -d DEVICE -x INDEX' between the same two ports." },
	CAUSE(PORT) = {
		"A wrong port, rail or LID was chosen: the two ports are not on one InfiniBand fabric.",
		"Compare the state, LID and SM LID in 'ibstat' on both hosts, and run 'ib_write_bw -d DEVICE' between the same two ports." },
	CAUSE(PKEY) = {
		"On InfiniBand, the P_Keys differ or both are limited members, or the fabric does not carry the service level (SL).",
		"Compare /sys/class/infiniband/DEVICE/ports/1/pkeys/ on both hosts: they need the same key, and one its top bit (0x8000). Try SL 0." },
	CAUSE(LOSS) = {
		"The network drops packets: a link flaps, a switch has a smaller MTU, or there is congestion with no PFC for this traffic class.",
		"Read the error and discard counters on both ports ('ethtool -S', 'perfquery', 'rdma statistic show') and on the switches, and try 'ping -M do -s SIZE'." },
	CAUSE(LINK) = {
		"A link went down: its cable, transceiver or switch port.",
		"Check the port with 'ibstat' or 'mlxlink -d DEVICE', and 'dmesg -T' for when it went down." },
	CAUSE(NEIGHBOUR) = {
		"The peer's address did not resolve: its port is down, or ARP is answered by another interface on the same subnet.",
		"Look for the peer in 'ip neigh' and 'ip route get ADDRESS'. With several ports on one subnet, check the arp_ignore and rp_filter sysctls." },
	CAUSE(IOMMU) = {
		"The IOMMU, or PCIe ACS for GPU memory, blocked the NIC's access to the buffer.",
		"Run 'dmesg | grep -i -e DMAR -e AMD-Vi -e smmu' and 'lspci -vvv | grep ACSCtl'. Try booting with iommu=pt, and ACS off." },
	CAUSE(PEER_IOMMU) = {
		"At the peer, the IOMMU or PCIe ACS blocked the NIC's access to the memory.",
		"On the peer, run 'dmesg | grep -i -e DMAR -e AMD-Vi -e smmu' for IOMMU faults. Try booting it with iommu=pt, and ACS off." },
	CAUSE(STALE_LKEY) = {
		"The registration is stale: the lkey is wrong or was deregistered, or the buffer was freed and a cache kept its MR.",
		"Check the buffer and its lkey against the registration, and that it is neither freed nor deregistered until the request completes." },
	CAUSE(STALE_RKEY) = {
		"The registration is stale: the rkey is wrong, or the peer deregistered or freed the memory, or restarted, while it was in use.",
		"On the peer, compare the remote address and rkey with the registration, and look for an earlier error." },
	CAUSE(OUR_RKEY) = {
		"The registration is stale: the peer used an rkey that is wrong, or whose memory was deregistered or freed here.",
		"Compare the address and rkey that the peer was given with the registration here, and check that it outlives the peer's requests." },
	CAUSE(LOCAL_RANGE) = {
		"The buffer lies outside its MR or in another protection domain, or the MR lacks local write access.",
		"Compare the buffer's address and length with those given to ibv_reg_mr, and its PD with the QP's." },
	CAUSE(REMOTE_RANGE) = {
		"The remote range lies outside its MR, or the MR lacks the remote right.",
		"Compare the remote address and length with those given to ibv_reg_mr, and check its IBV_ACCESS_REMOTE_* flags." },
	CAUSE(PEER_UNMAPPED) = {
		"The peer's registration is stale: its memory was freed or unmapped, as GPU memory is when its process exits.",
		"Look in the peer's log for a local protection error, a free or an exit at that moment." },
	CAUSE(PEER_RECEIVE) = {
		"The peer's receive names a bad buffer (or, on Soft-RoCE, one that is too short).",
		"Look for a local protection error in the peer's log, and check its receives' addresses and lkeys." },
	CAUSE(SHORT_RECEIVE) = {
		"The message is longer than the receive that it took. On UD, a receive needs 40 more bytes for the GRH.",
		"Compare the size of the receives with what the other end sends." },
	CAUSE(NO_RECEIVE) = {
		"The peer posts its receives too late or too few, or has stopped polling.",
		"Post receives before the sender may send, or raise rnr_retry (7 is for ever) and the peer's min_rnr_timer." },
	CAUSE(TOO_LONG) = {
		"The request is longer than the port or a datagram allows.",
		"Check the request's length against max_msg_sz in 'ibv_devinfo -v', and on UD against the MTU." },
	CAUSE(QP_ACCESS) = {
		"The responder's QP does not allow the operation: its qp_access_flags lack REMOTE_WRITE, REMOTE_READ or REMOTE_ATOMIC.",
		"Check the qp_access_flags that the responder gives to ibv_modify_qp for INIT." },
	CAUSE(READ_DEPTH) = {
		"More READs or atomics were outstanding than the responder allows.",
		"Check that the requester's max_rd_atomic is at most the responder's max_dest_rd_atomic." },
	CAUSE(ALIGNMENT) = {
		"An atomic's remote address is not a multiple of 8.",
		"Check the remote address of the atomics." },
	CAUSE(WQE_LIMITS) = {
		"The request exceeds what the QP or the NIC allows: too many SGEs (iovs), too much inline data, or an opcode that this QP type lacks.",
		"Compare num_sge and the inline size with the QP's caps, and with max_sge and max_sge_rd in 'ibv_devinfo -v'." },
	CAUSE(BAD_WQE) = {
		"The WQE is malformed, or was overwritten.",
		"Check the code that builds the WQE, and whether two threads post to the queue with no lock." },
	CAUSE(KEY_CHANGE) = {
		"A fast registration, invalidation or window bind does not fit the key's size, state or rights.",
		"Check that registration, and the driver and firmware versions ('ethtool -i'). Errors at the peer may follow from it." },
	CAUSE(OLD_PACKETS) = {
		"The QPs disagree on the PSN or the QP number, or packets of an older connection arrived.",
		"Compare each end's sq_psn and QP number with the other's rq_psn and dest_qp_num." },
	CAUSE(ABANDONED) = {
		"The other end abandoned the message, or an on-demand page was not present.",
		"Look for an error on the peer at the same moment." },
	CAUSE(EARLIER_ERROR) = {
		"An earlier error, here or at the peer, put the QP in the error state.",
		"Look for the first status that is not a flush, or an asynchronous event: earlier in this log, in dmesg, and on the peer." },
	CAUSE(DISCONNECT) = {
		"The peer exited or disconnected, or the program was shutting the connection down.",
		"Look in the peer's log for an exit or a disconnect just before." },
	CAUSE(DEVICE) = {
		"The NIC's firmware or its PCIe link failed, or the device was reset.",
		"Look in 'dmesg -T' on that host for the device's health report and for PCIe (AER) errors." },
	CAUSE(CQ_OVERRUN) = {
		"The CQ overran: more completions came than it holds before they were polled.",
		"Make the CQ as large as all the queues that complete into it, or poll it sooner." },
	CAUSE(QUEUE_MEMORY) = {
		"The NIC could not use the queue's own memory: it was freed or overwritten, or the IOMMU blocked it.",
		"Look in 'dmesg -T' on that host for an IOMMU fault or a 'QP N error' line, and check for a fork or a free of the queue's buffer." },
	CAUSE(ALTERNATE_PATH) = {
		"The two ends' alternate paths do not match.",
		"Check the alternate path's attributes at both ends." },
	CAUSE(MEMLOCK) = {
		"The limit on locked memory is too low.",
		"Run 'ulimit -l' inside the job, where it should say unlimited. Raise it in limits.conf, with LimitMEMLOCK=infinity for slurmd or another service, or with 'docker run --ulimit memlock=-1'." },
	CAUSE(KEY_LIMIT) = {
		"The NIC has run out of memory keys or of room to map them: registrations leak, or a registration cache grows without bound.",
		"Count the MRs with 'rdma resource show' while the job runs. Deregister what is not in use, and bound any cache (UCX: UCX_RCACHE_MAX_REGIONS, in older releases UCX_IB_RCACHE_MAX_REGIONS)." },
	CAUSE(GPU_MEMORY) = {
		"It is GPU memory, and GPUDirect is not set up (nvidia-peermem or dma-buf) or the GPU's BAR1 is full.",
		"Run 'lsmod | grep peermem' and 'nvidia-smi -q -d MEMORY'." },
	CAUSE(UNMAPPED) = {
		"The range is empty, unmapped or read-only, or the access flags are not valid: remote write needs local write.",
		"Check the address and length against /proc/PID/maps, and the access flags." },
	CAUSE(QP_ATTRIBUTE) = {
		"An attribute is out of range or missing for this transition: retry_cnt or rnr_retry above 7, timeout above 31, or path_mtu or max_rd_atomic above the device's.",
		"Compare the attributes and their mask with 'man ibv_modify_qp', and with the limits in 'ibv_devinfo -v'." },
	CAUSE(BAD_POST) = {
		"The request has more SGEs or inline bytes than the queue was made for, or an opcode or flag that its type does not take.",
		"Compare the request with the sizes that the queue was created with, and with the table of opcodes in 'man ibv_post_send'." },
	CAUSE(QUEUE_SIZE) = {
		"The queue is larger than the device allows: its depth, its SGEs or its inline size.",
		"Compare the sizes with max_qp_wr, max_sge and max_cqe in 'ibv_devinfo -v'. Inline data and more SGEs lower the depth that is possible." },
	CAUSE(QUEUE_LIMIT) = {
		"The device or the process has run out of queues: they leak, or there are too many for a VF or a container.",
		"Count them with 'rdma resource show', and compare with max_qp and max_cq in 'ibv_devinfo -v' and with the cgroup's rdma.max." },
	CAUSE(UNSUPPORTED) = {
		"The device, its firmware or the driver does not support what was asked, or the process lacks the right to it.",
		"Look in 'dmesg -T' for the failed command, and compare the versions ('ethtool -i') with a host on which it works." },
};

/* What each program calls the things to check. */
static const struct {
	enum mt_likely_cause cause;
	const char *reporter, *setting;
} settings[] = {
	{ MT_LIKELY_MTU, "NCCL", "there is no setting for it: give the ports the same MTU" },
	{ MT_LIKELY_MTU, "UCX", "set UCX_IB_PATH_MTU" },
	{ MT_LIKELY_MTU, "Mooncake", "set MC_MTU" },
	{ MT_LIKELY_MTU, "perftest", "give -m" },
	{ MT_LIKELY_PEER_DIED, "NCCL", "run with NCCL_DEBUG=WARN and find the rank with the earliest error" },
	{ MT_LIKELY_LINK_LOCAL, "NCCL", "set NCCL_IB_GID_INDEX, and list only ports with an address in NCCL_IB_HCA" },
	{ MT_LIKELY_RAIL, "NCCL", "try NCCL_CROSS_NIC=0, with the same NCCL_IB_HCA on every host" },
	{ MT_LIKELY_RAIL, "UCX", "set UCX_NET_DEVICES, or UCX_IB_ROCE_LOCAL_SUBNET=y" },
	{ MT_LIKELY_GID, "NCCL", "set NCCL_IB_GID_INDEX and NCCL_IB_HCA, and try NCCL_CROSS_NIC=0" },
	{ MT_LIKELY_GID, "UCX", "set UCX_IB_GID_INDEX and UCX_NET_DEVICES" },
	{ MT_LIKELY_GID, "NVSHMEM", "set NVSHMEM_IB_GID_INDEX and NVSHMEM_HCA_LIST" },
	{ MT_LIKELY_GID, "Mooncake", "set MC_GID_INDEX" },
	{ MT_LIKELY_GID, "perftest", "give -x and -d" },
	{ MT_LIKELY_GID, "ibv_pingpong", "give -g and -d" },
	{ MT_LIKELY_PORT, "NCCL", "set NCCL_IB_HCA, and try NCCL_CROSS_NIC=0" },
	{ MT_LIKELY_PORT, "UCX", "set UCX_NET_DEVICES" },
	{ MT_LIKELY_PORT, "NVSHMEM", "set NVSHMEM_HCA_LIST" },
	{ MT_LIKELY_PKEY, "NCCL", "set NCCL_IB_PKEY (an index) and NCCL_IB_SL" },
	{ MT_LIKELY_PKEY, "UCX", "set UCX_IB_PKEY and UCX_IB_SL" },
	{ MT_LIKELY_PKEY, "perftest", "give --pkey_index and -S" },
	{ MT_LIKELY_LOSS, "NCCL", "check NCCL_IB_TC, and raise NCCL_IB_TIMEOUT" },
	{ MT_LIKELY_LOSS, "UCX", "check UCX_IB_TRAFFIC_CLASS, and raise UCX_RC_TIMEOUT" },
	{ MT_LIKELY_LOSS, "perftest", "check --tclass, and raise -u" },
	{ MT_LIKELY_IOMMU, "NCCL", "see whether NCCL_NET_GDR_LEVEL=0 clears it" },
	{ MT_LIKELY_IOMMU, "UCX", "see whether UCX_IB_GPU_DIRECT_RDMA=no clears it" },
	{ MT_LIKELY_STALE_LKEY, "UCX", "see whether UCX_RCACHE_ENABLE=n clears it" },
	{ MT_LIKELY_NO_RECEIVE, "UCX", "raise UCX_RC_RNR_TIMEOUT" },
	{ MT_LIKELY_READ_DEPTH, "UCX", "set UCX_RC_MAX_RD_ATOMIC" },
	{ MT_LIKELY_READ_DEPTH, "perftest", "give -o" },
	{ MT_LIKELY_EARLIER_ERROR, "NCCL", "run with NCCL_DEBUG=WARN, and give the output of all ranks" },
	{ MT_LIKELY_EARLIER_ERROR, "UCX", "run with UCX_LOG_LEVEL=diag" },
	{ MT_LIKELY_QP_ATTRIBUTE, "NCCL", "check NCCL_IB_TIMEOUT, NCCL_IB_RETRY_CNT and NCCL_IB_PKEY" },
	{ MT_LIKELY_QUEUE_SIZE, "UCX", "lower UCX_IB_TX_QUEUE_LEN and UCX_IB_RX_QUEUE_LEN" },
	{ MT_LIKELY_QUEUE_SIZE, "perftest", "lower -t, -r and -I" },
	{ MT_LIKELY_QUEUE_LIMIT, "NCCL", "lower NCCL_IB_QPS_PER_CONNECTION" },
};

/* A cause takes another's settings where a program has none for it. */
static const enum mt_likely_cause alike[][2] = {
	{ MT_LIKELY_LINK_LOCAL, MT_LIKELY_GID }, { MT_LIKELY_RAIL, MT_LIKELY_GID },
	{ MT_LIKELY_PEER_IOMMU, MT_LIKELY_IOMMU }, { MT_LIKELY_GPU_MEMORY, MT_LIKELY_IOMMU },
	{ MT_LIKELY_STALE_RKEY, MT_LIKELY_STALE_LKEY }, { MT_LIKELY_OUR_RKEY, MT_LIKELY_STALE_LKEY },
};
/* clang-format on */

const char *mt_likely_cause_text(enum mt_likely_cause cause)
{
	return causes[cause].text;
}

static bool append_setting(struct mt_text *text, enum mt_likely_cause cause, const char *reporter)
{
	for (size_t i = 0; i < MT_COUNT(settings); i++) {
		if (settings[i].cause == cause && strstr(reporter, settings[i].reporter)) {
			mt_text_append(text, " With %s, %s.", settings[i].reporter,
				       settings[i].setting);
			return true;
		}
	}
	return false;
}

void mt_append_check(struct mt_text *text, enum mt_likely_cause cause, const char *reporter)
{
	mt_text_append(text, "%s", causes[cause].check);
	if (append_setting(text, cause, reporter))
		return;
	for (size_t i = 0; i < MT_COUNT(alike); i++)
		if (alike[i][0] == cause)
			append_setting(text, alike[i][1], reporter);
}
