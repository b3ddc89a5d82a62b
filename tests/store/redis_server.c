#include "redis_server.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

int bind_loopback(int *port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0) {
        close(fd);
        return -1;
    }
    *port = ntohs(address.sin_port);
    return fd;
}

static _Noreturn void become_server(int log, int port, const char *port_option, const char *const *settings)
{
    char number[16];
    const char *argv[32] = {"redis-server", "--bind", "127.0.0.1", "--save", "", "--port", "0", port_option, number};
    snprintf(number, sizeof number, "%d", port);
    for (size_t i = 0; settings[i]; i++)
        argv[9 + i] = settings[i];
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(log, STDOUT_FILENO);
    execvp(argv[0], (char **)argv);
    _exit(127);
}

/* Its own log says that it has the port, so nobody else's server is ever spoken to. */
static bool try_start(struct redis_server *server, const char *port_option, const char *const *settings)
{
    int log[2], reservation = bind_loopback(&server->port);
    char line[512];
    if (reservation < 0 || close(reservation) != 0 || pipe2(log, O_CLOEXEC) != 0)
        return false;
    server->pid = fork();
    if (server->pid == 0)
        become_server(log[1], server->port, port_option, settings);
    close(log[1]);
    server->log = fdopen(log[0], "r");
    while (server->log && fgets(line, sizeof line, server->log))
        if (strstr(line, "Ready to accept connections"))
            return true;
    redis_server_stop(server);
    return false;
}

bool redis_server_start(struct redis_server *server, const char *port_option, const char *const *settings)
{
    for (int attempt = 0; attempt < 3; attempt++)
        if (try_start(server, port_option, settings))
            return true;
    return false;
}

void redis_server_stop(struct redis_server *server)
{
    if (server->pid > 0 && kill(server->pid, SIGKILL) == 0)
        waitpid(server->pid, NULL, 0);
    if (server->log)
        fclose(server->log);
    *server = (struct redis_server){0};
}
