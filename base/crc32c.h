#ifndef MT_BASE_CRC32C_H
#define MT_BASE_CRC32C_H

#include "base/util.h"

/* The Castagnoli CRC, as in iSCSI: "123456789" gives 0xe3069283. */
uint32_t mt_crc32c(const void *bytes, size_t size);

#endif
