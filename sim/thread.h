/* The device's threads, inside somebody else's program. */
#ifndef SIM_THREAD_H
#define SIM_THREAD_H

#include <pthread.h>

/* The thread gets none of the program's signals. */
int sim_thread_start(pthread_t *thread, void *(*run)(void *));

/* Names the calling thread, and asks for it to be woken on time. */
void sim_thread_prepare(void);

#endif
