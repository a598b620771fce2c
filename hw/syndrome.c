#include "hw/syndrome.h"

#define ANY MT_ANY_HW_SYNDROME
#define ANY_OP MT_OP_UNKNOWN
#define LORE "https://lore.kernel.org/all/"
#define GITHUB "https://github.com/"

const struct mt_syndrome_note mt_published_meanings[] = {
	{ 0x04, 0x52, 0x93, ANY_OP, "the memory key was in the free state",
	  LORE "20170620083309.GQ17846@mtr-leonro.local/" },
	{ 0x04, 0x32, 0x93, ANY_OP, "a protection domain violation",
	  LORE "1742732906-166564-1-git-send-email-tariqt@nvidia.com/" },
	{ 0x06, 0x78, 0x0f, ANY_OP,
	  "the UMR carries more translation entries than the key has room for",
	  LORE "20170426061640.GV14088@mtr-leonro.local/" },
	{ 0x22, 0x93, ANY, ANY_OP, "an on-demand paging (ODP) page fault",
	  GITHUB "linux-rdma/rdma-core/blob/master/providers/mlx5/mlx5dv.h" },
	{ 0x22, 0x99, ANY, ANY_OP, "UCX names it \"PSN\" and says no more",
	  GITHUB "openucx/ucx/blob/master/src/uct/ib/mlx5/ib_mlx5.h" },
	{ 0 },
};

const struct mt_syndrome_note mt_reported_causes[] = {
	{ 0x01, 0x68, ANY, MT_OP_SEND,
	  "an Ethernet send had no inline L2 header, which ConnectX-4 Lx needs",
	  LORE "1609757998.875103-1-xuanzhuo@linux.alibaba.com/" },
	{ 0x02, 0x68, ANY, ANY_OP, "the WQE had been overwritten in a race",
	  LORE "20260513064613.334602-1-tariqt@nvidia.com/" },
	{ 0x04, 0x32, 0x93, MT_OP_RECV,
	  "an Ethernet receive queue's header buffers were not set up in the device",
	  LORE "1742732906-166564-1-git-send-email-tariqt@nvidia.com/" },
	{ 0x04, 0x51, ANY, ANY_OP, "PCIe ACS blocked GPUDirect", GITHUB "NVIDIA/nccl/issues/928" },
	{ 0x04, 0x56, ANY, ANY_OP, "it came with an IOMMU page fault; look for one in dmesg",
	  LORE "MW3PR19MB42505C41C2BA3F425A5CB606E42D9@MW3PR19MB4250.namprd19.prod.outlook.com/" },
	{ 0x06, 0x78, 0x08, ANY_OP, "the UMR was for a key that had already been freed",
	  LORE "20261028170516.197011036@linuxfoundation.org/" },
	{ 0x13, 0x88, ANY, ANY_OP, "the peer had probably deregistered the memory already",
	  GITHUB "spdk/spdk/issues/1387" },
	{ 0x15, 0x81, ANY, ANY_OP,
	  "an NCCL developer suspected wrong NICs, or rails that do not reach each other",
	  GITHUB "NVIDIA/nccl/issues/1664" },
	{ 0 },
};

const struct mt_syndrome_note *mt_syndrome_find(const struct mt_syndrome_note *from,
						uint8_t syndrome, uint8_t vendor_syndrome,
						int hw_syndrome)
{
	for (; from->text; from++)
		if (from->syndrome == syndrome && from->vendor_syndrome == vendor_syndrome &&
		    (from->hw_syndrome == ANY || hw_syndrome == ANY ||
		     from->hw_syndrome == hw_syndrome))
			return from;
	return NULL;
}

bool mt_syndromes_seen(uint8_t syndrome, uint8_t vendor_syndrome)
{
	static const uint16_t pairs[] = { 0x0168, 0x018e, 0x0268, 0x0430, 0x0432, 0x0451, 0x0452,
					  0x0453, 0x0456, 0x05f4, 0x05f5, 0x05f9, 0x0678, 0x11c2,
					  0x128a, 0x1388, 0x1489, 0x1581, 0x1687, 0x2293, 0x2299 };

	for (size_t i = 0; i < MT_COUNT(pairs); i++)
		if (pairs[i] == (syndrome << 8 | vendor_syndrome))
			return true;
	return false;
}

const char *mt_firmware_status_text(uint32_t status)
{
	static const char *const texts[] = {
		[0x01] = "internal error",    [0x02] = "bad operation",
		[0x03] = "bad parameter",     [0x04] = "bad system state",
		[0x05] = "bad resource",      [0x06] = "resource busy",
		[0x08] = "limits exceeded",   [0x09] = "bad resource state",
		[0x0a] = "bad index",	      [0x0f] = "no resources",
		[0x10] = "bad QP state",      [0x50] = "bad input length",
		[0x51] = "bad output length",
	};

	return status < MT_COUNT(texts) && texts[status] ? texts[status] : "unknown status";
}
