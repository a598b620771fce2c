#include "analyze/edit/pseudonym.h"

#include <stdio.h>

#include "hw/wqe.h"

#define FEISTEL_ROUNDS 6
/*
 * Addresses that can be guessed lie below this: NULL, a zero-based MR, a program that is not
 * position-independent. They are shifted apart from the rest, so a guess tells nothing of those.
 */
#define LOW_ADDRESSES (UINT64_C(1) << 44)

static uint64_t rotate(uint64_t value, uint32_t bits)
{
	return value << bits | value >> (64 - bits);
}

static void sip_rounds(uint64_t v[4], int count)
{
	while (count--) {
		v[0] += v[1];
		v[2] += v[3];
		v[1] = rotate(v[1], 13) ^ v[0];
		v[3] = rotate(v[3], 16) ^ v[2];
		v[0] = rotate(v[0], 32) + v[3];
		v[2] += v[1];
		v[1] = rotate(v[1], 17) ^ v[2];
		v[3] = rotate(v[3], 21) ^ v[0];
		v[2] = rotate(v[2], 32);
	}
}

static void sip_absorb(uint64_t v[4], uint64_t word)
{
	v[3] ^= word;
	sip_rounds(v, 2);
	v[0] ^= word;
}

uint64_t mt_keyed_hash(const uint8_t secret[MT_SECRET_BYTES], const void *bytes, size_t size)
{
	const uint64_t k0 = mt_le64(secret), k1 = mt_le64(secret + 8);
	uint64_t v[4] = { k0 ^ mt_be64("somepseu"), k1 ^ mt_be64("dorandom"),
			  k0 ^ mt_be64("lygenera"), k1 ^ mt_be64("tedbytes") };
	uint8_t last[8] = { [7] = (uint8_t)size };
	const uint8_t *at = bytes;

	for (; size >= 8; size -= 8, at += 8)
		sip_absorb(v, mt_le64(at));
	memcpy(last, at, size);
	sip_absorb(v, mt_le64(last));
	v[2] ^= 0xff;
	sip_rounds(v, 4);
	return v[0] ^ v[1] ^ v[2] ^ v[3];
}

/* Seven bytes, which take one block. Different purposes give unrelated results. */
static uint64_t hash_word(const struct mt_pseudonyms *names, uint32_t purpose, uint32_t word)
{
	uint8_t message[8];

	mt_put_le64(message, (uint64_t)purpose << 32 | word);
	return mt_keyed_hash(names->secret, message, 7);
}

void mt_pseudonyms_init(struct mt_pseudonyms *names, const uint8_t secret[MT_SECRET_BYTES])
{
	const uint64_t half = LOW_ADDRESSES / 2, twice = LOW_ADDRESSES * 2;

	*names = (struct mt_pseudonyms){ 0 };
	memcpy(names->secret, secret, MT_SECRET_BYTES);
	/* The two ranges keep their order and stay apart. */
	names->low_shift = (half + hash_word(names, 0, 0) % half) & ~(MT_KEPT_ALIGNMENT - 1);
	names->high_shift = (twice + hash_word(names, 0, 1) % twice) & ~(MT_KEPT_ALIGNMENT - 1);
}

uint64_t mt_pseudo_address(const struct mt_pseudonyms *names, uint64_t address)
{
	return address + (address < LOW_ADDRESSES ? names->low_shift : names->high_shift);
}

static uint64_t permute(const struct mt_pseudonyms *names, uint64_t value, uint32_t bits)
{
	const uint32_t mask = UINT32_MAX >> (32 - bits / 2);
	uint32_t left = (uint32_t)(value >> bits / 2) & mask, right = (uint32_t)value & mask;

	for (uint32_t round = 0; round < FEISTEL_ROUNDS; round++) {
		const uint32_t mixed =
			left ^ ((uint32_t)hash_word(names, bits << 8 | round, right) & mask);

		left = right;
		right = mixed;
	}
	return (uint64_t)left << bits / 2 | right;
}

static bool is_reserved(uint64_t value, uint32_t bits)
{
	return !value || (bits == 32 && value == MT_TERMINATOR_LKEY);
}

uint64_t mt_pseudo_number(struct mt_pseudonyms *names, uint64_t value, uint32_t bits)
{
	const size_t slot = mt_mix64(value) % MT_COUNT(names->recent);
	uint64_t result = value;

	if (is_reserved(value, bits))
		return value;
	if (bits == 32 && names->recent[slot].from == value)
		return names->recent[slot].to;
	/* Going on round the cycle leaves a permutation of the values that are not reserved. */
	do
		result = permute(names, result, bits);
	while (is_reserved(result, bits));
	if (bits == 32) {
		names->recent[slot].from = (uint32_t)value;
		names->recent[slot].to = (uint32_t)result;
	}
	return result;
}

void mt_pseudo_bytes(struct mt_pseudonyms *names, uint8_t *bytes, size_t size)
{
	uint8_t hash[8];

	if (mt_all_zero(bytes, size - 2)) {
		mt_put_be16(bytes + size - 2,
			    (uint16_t)mt_pseudo_number(names, mt_be16(bytes + size - 2), 16));
		return;
	}
	mt_put_le64(hash, mt_keyed_hash(names->secret, bytes, size));
	memset(bytes, 0, size);
	memcpy(bytes + size - MT_MIN(size, sizeof(hash)), hash, MT_MIN(size, sizeof(hash)));
	/* As an IPv6 address it is then a local one, which names nobody. */
	bytes[0] = 0xfd;
}

void mt_pseudo_name(const struct mt_pseudonyms *names, const char *prefix, char *text, size_t size)
{
	const uint64_t hash = mt_keyed_hash(names->secret, text, strnlen(text, size));

	if (!*text)
		return;
	memset(text, 0, size);
	snprintf(text, size, "%s-%012llx", prefix, (unsigned long long)(hash >> 16));
}
