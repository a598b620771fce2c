/* The secret that pseudonyms are made from, kept in a file. */
#ifndef MT_ANALYZE_EDIT_SECRET_H
#define MT_ANALYZE_EDIT_SECRET_H

#include "analyze/edit/pseudonym.h"
#include "base/error.h"

int mt_secret_draw(uint8_t secret[MT_SECRET_BYTES], struct mt_error *err);
/* Reads a file of 16 bytes or more. If there is none it makes one, with its folders. */
int mt_secret_load(const char *path, uint8_t secret[MT_SECRET_BYTES], struct mt_error *err);

#endif
