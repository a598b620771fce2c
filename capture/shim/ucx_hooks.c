/* The functions of UCX that the shim stands in for. One of UCX's libraries calls each in another.
 */
#include <dlfcn.h>
#include <errno.h>

#include "capture/shim/symbol.h"
#include "capture/shim/ucx_iface.h"

#define CALLER __builtin_return_address(0)
#define UCS_ERR_UNSUPPORTED (-22)
#define UCS_NO_CALLBACK_ID (-1)
#define UCS_ASYNC_MODE_SIGNAL 0

int8_t uct_iface_open(void *md, void *worker, const struct shim_ucx_iface_params *params,
		      const void *config, void **uct);
/* UCX dropped flags from these two. Passing it on does no harm. */
int ucs_callbackq_add(void *queue, void *callback, void *arg, unsigned int flags);
int ucs_callbackq_add_safe(void *queue, void *callback, void *arg, unsigned int flags);
int8_t ucs_async_add_timer(int mode, uint64_t interval, void *callback, void *arg, void *async,
			   int *id);

static void tell_refused(const char *transport, const char *why)
{
	shim_emit_loss(shim_about_device(shim_self.opened_device), 0, MT_LOSS_NOT_SEEN,
		       MT_OF_DEVICE, 0, "the queues of UCX's %s were not seen as it ran: %s",
		       transport, why);
}

/* False if the interface is left as it is. */
SHIM_APART static bool follow(struct shim_ucx_iface *iface, void *uct, const char *transport,
			      const void *caller)
{
	static _Atomic bool version_told;
	const char *why = shim_sweeper_opened(&iface->sweeper);
	char text[128];

	if (!shim_ucx_is_known(caller, uct, text, sizeof(text)))
		why = text;
	else if (!why && !shim_ucx_iface_wrap(iface, uct))
		why = "the program is out of memory";
	if (why) {
		tell_refused(transport, why);
		return false;
	}
	if (text[0] && !atomic_exchange(&version_told, true))
		shim_emit_info(0, MT_INFO_SETTING, "ucx", text);
	shim_sweeper_start(&iface->sweeper);
	return true;
}

/* UCX has opened the device by now, so a process that is recorded has its session. */
static bool is_recorded(void)
{
	return shim_process.session && shim_process.session->source == MT_FROM_RINGS &&
	       shim_collector_alive();
}

SHIM_EXPORT int8_t uct_iface_open(void *md, void *worker,
				  const struct shim_ucx_iface_params *params, const void *config,
				  void **uct)
{
	__typeof__(uct_iface_open) *next = shim_symbol_find(__func__, "libuct", CALLER, NULL);
	const char *transport = is_recorded() ? shim_ucx_transport(params) : NULL;
	struct shim_ucx_iface *iface = next && transport ? shim_ucx_iface_new() : NULL;

	if (!iface)
		return next ? next(md, worker, params, config, uct) : UCS_ERR_UNSUPPORTED;
	shim_sweeper_open(&iface->sweeper, strcmp(transport, "rc_mlx5") == 0);
	shim_self.in_ucx++;

	const int8_t status = next(md, worker, params, config, uct);
	const int saved = errno;

	shim_self.in_ucx--;
	if (status)
		shim_sweeper_opened(&iface->sweeper);
	if (status || !follow(iface, *uct, transport, CALLER))
		shim_ucx_iface_free(iface);
	errno = saved;
	return status;
}

/* UCX calls these for some requests too, so each thread keeps what it found last. */
#define DEFINE_ADD(name) \
	SHIM_EXPORT int name(void *queue, void *callback, void *arg, unsigned int flags) \
	{ \
		static _Thread_local struct shim_symbol last \
			__attribute__((tls_model("initial-exec"))); \
		__typeof__(name) *next = shim_symbol_find(#name, "libucs", CALLER, &last); \
\
		return next ? next(queue, shim_ucx_progress_for(callback, arg), arg, flags) : \
			      UCS_NO_CALLBACK_ID; \
	}

DEFINE_ADD(ucs_callbackq_add)
DEFINE_ADD(ucs_callbackq_add_safe)

SHIM_EXPORT int8_t ucs_async_add_timer(int mode, uint64_t interval, void *callback, void *arg,
				       void *async, int *id)
{
	__typeof__(ucs_async_add_timer) *next = shim_symbol_find(__func__, "libucs", CALLER, NULL);

	/* A signal handler may interrupt a sweep. The next poll finds what it did. */
	if (mode != UCS_ASYNC_MODE_SIGNAL)
		callback = shim_ucx_timer_for(callback, arg);
	return next ? next(mode, interval, callback, arg, async, id) : UCS_ERR_UNSUPPORTED;
}

static void (*next_abort)(void);

/* dlsym() must not be left for a signal handler's abort(). */
__attribute__((constructor)) static void find_abort(void)
{
	next_abort = dlsym(RTLD_NEXT, "abort");
}

/* UCX answers an error CQE by aborting inside the poll that found it. */
SHIM_EXPORT void abort(void)
{
	if (shim_self.producer.links && shim_is_owner())
		shim_ucx_last_sweep();
	if (!next_abort)
		find_abort();
	next_abort();
	__builtin_trap();
}
