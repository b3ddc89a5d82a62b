/* Starting and stopping the process from which workers are forked. */
#pragma once

#include "base/common.h"
#include "workers/channel.h"
#include "workers/messages.h"

#include <sys/types.h>

struct server {
    pid_t pid; /* 0 if there is none */
    int channel;
    uint64_t nvrtc_address; /* as in struct pch_report */
};

/* KILN_ERROR_UNAVAILABLE: it cannot be started here, and *lasting says whether that will stay so. Any other failure is
 * a cancellation or a shortage, and may pass. */
kiln_status server_start(const struct common *common, const struct setup *setup, const atomic_bool *cancelled,
                         struct server *out, bool *lasting);

/* Returns once the server and all its descendants are gone, or have outlasted SIGKILL by seconds. */
void server_stop(struct server *server);
