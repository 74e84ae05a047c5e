/* What -march=native depends on. */
#pragma once

#include <stdint.h>

/* Equal on two PCs when a compiler would find the same model, features and caches on both.
 * Never 0. */
uint64_t cpu_id_read(void);
