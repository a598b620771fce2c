/* Compares two files byte by byte, in little memory. */
#ifndef MT_BASE_SAME_BYTES_H
#define MT_BASE_SAME_BYTES_H

#include <stdbool.h>

/* Whether all of the shorter file is somewhere in the longer. False if either cannot be read. */
bool mt_file_is_in_other(const char *a, const char *b);

#endif
