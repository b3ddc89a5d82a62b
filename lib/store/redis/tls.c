#include "store/redis/tls.h"

#include <dlfcn.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>

#define OPENSSL_FUNCTIONS(X)                                                                                           \
    X(OPENSSL_init_ssl)                                                                                                \
    X(TLS_client_method)                                                                                               \
    X(SSL_CTX_new)                                                                                                     \
    X(SSL_CTX_free)                                                                                                    \
    X(SSL_CTX_load_verify_locations)                                                                                   \
    X(SSL_CTX_set_default_verify_paths)                                                                                \
    X(SSL_new)                                                                                                         \
    X(SSL_free)                                                                                                        \
    X(SSL_ctrl)                                                                                                        \
    X(SSL_set_verify)                                                                                                  \
    X(SSL_get0_param)                                                                                                  \
    X(X509_VERIFY_PARAM_set1_ip_asc)                                                                                   \
    X(SSL_set1_host)                                                                                                   \
    X(SSL_set_fd)                                                                                                      \
    X(SSL_set_connect_state)                                                                                           \
    X(SSL_read)                                                                                                        \
    X(SSL_write)                                                                                                       \
    X(SSL_get_error)                                                                                                   \
    X(SSL_get_verify_result)                                                                                           \
    X(X509_verify_cert_error_string)                                                                                   \
    X(ERR_get_error)                                                                                                   \
    X(ERR_reason_error_string)                                                                                         \
    X(ERR_clear_error)

struct tls {
#define DECLARE(name) __typeof__(name) *name;
    OPENSSL_FUNCTIONS(DECLARE)
#undef DECLARE
    void *library;
    SSL_CTX *context;
    SSL *session;
};

static kiln_status load(struct tls *tls)
{
    tls->library = dlopen("libssl.so.3", RTLD_NOW | RTLD_NODELETE);
    if (!tls->library)
        tls->library = dlopen("libssl.so.1.1", RTLD_NOW | RTLD_NODELETE);
    bool whole = tls->library != NULL;
#define RESOLVE(name) whole = whole && (tls->name = dlsym(tls->library, #name));
    OPENSSL_FUNCTIONS(RESOLVE)
#undef RESOLVE
    /* Its exit handler would pull the library from under an upload in progress. */
    if (!whole || !tls->OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL))
        return FAIL(KILN_ERROR_UNAVAILABLE, "rediss:// needs OpenSSL; install libssl.so.3");
    return KILN_OK;
}

static kiln_status load_authorities(struct tls *tls, const char *ca_file_or_null)
{
    tls->context = tls->SSL_CTX_new(tls->TLS_client_method());
    if (!tls->context)
        return FAIL_NO_MEMORY();
    if (ca_file_or_null ? tls->SSL_CTX_load_verify_locations(tls->context, ca_file_or_null, NULL)
                        : tls->SSL_CTX_set_default_verify_paths(tls->context))
        return KILN_OK;
    return FAIL(KILN_ERROR_UNAVAILABLE, "no certificates could be read from %s",
                ca_file_or_null ? ca_file_or_null : "the system's store");
}

static bool expect_host(struct tls *tls, const char *host)
{
    tls->SSL_set_verify(tls->session, SSL_VERIFY_PEER, NULL);
    return tls->X509_VERIFY_PARAM_set1_ip_asc(tls->SSL_get0_param(tls->session), host) ||
           (tls->SSL_set1_host(tls->session, host) &&
            tls->SSL_ctrl(tls->session, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, (char *)host));
}

kiln_status tls_create(int fd, const char *host, const char *ca_file_or_null, struct tls **out)
{
    struct tls *tls = *out = calloc(1, sizeof *tls);
    if (!tls)
        return FAIL_NO_MEMORY();
    TRY(load(tls));
    TRY(load_authorities(tls, ca_file_or_null));
    tls->session = tls->SSL_new(tls->context);
    if (!tls->session || !expect_host(tls, host) || !tls->SSL_set_fd(tls->session, fd) ||
        !tls->SSL_ctrl(tls->session, SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_2_VERSION, NULL))
        return FAIL(KILN_ERROR_UNAVAILABLE, "OpenSSL could not set up a session");
    tls->SSL_ctrl(tls->session, SSL_CTRL_MODE, SSL_MODE_ENABLE_PARTIAL_WRITE, NULL);
    tls->SSL_set_connect_state(tls->session);
    return KILN_OK;
}

void tls_destroy(struct tls *tls_or_null)
{
    if (!tls_or_null)
        return;
    if (tls_or_null->session)
        tls_or_null->SSL_free(tls_or_null->session);
    if (tls_or_null->context)
        tls_or_null->SSL_CTX_free(tls_or_null->context);
    if (tls_or_null->library)
        dlclose(tls_or_null->library);
    free(tls_or_null);
}

static kiln_status fail_transfer(struct tls *tls)
{
    long verdict = tls->SSL_get_verify_result(tls->session);
    if (verdict != 0)
        return FAIL(KILN_ERROR_UNAVAILABLE, "its certificate is not accepted: %s; check the URL's host and ca_file",
                    tls->X509_verify_cert_error_string(verdict));
    const char *reason = tls->ERR_reason_error_string(tls->ERR_get_error());
    return FAIL(KILN_ERROR_UNAVAILABLE, "TLS failed: %s", reason ? reason : "the connection was closed");
}

kiln_status tls_transfer(struct tls *tls, short direction, char *data, size_t size, struct transfer *out)
{
    tls->ERR_clear_error();
    int count = direction == POLLOUT ? tls->SSL_write(tls->session, data, (int)size)
                                     : tls->SSL_read(tls->session, data, (int)size);
    *out = (struct transfer){.size = count > 0 ? (size_t)count : 0};
    if (count > 0)
        return KILN_OK;
    int error = tls->SSL_get_error(tls->session, count);
    out->awaited = error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE ? KILN_OK : fail_transfer(tls);
}
