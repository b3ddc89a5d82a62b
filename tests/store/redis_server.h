/* A redis-server of the caller's own, on loopback, that keeps nothing on disk and dies with its parent. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

struct redis_server {
    pid_t pid; /* 0 if it is not running */
    int port;
    FILE *log;
};

/* port_option is "--port" or "--tls-port". settings end with NULL. False if it did not start. */
bool redis_server_start(struct redis_server *server, const char *port_option, const char *const *settings);
void redis_server_stop(struct redis_server *server);

/* A TCP socket bound to a free port on loopback, and not yet listening; or -1. */
int bind_loopback(int *port);
