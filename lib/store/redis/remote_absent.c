/* Takes the place of the Redis store in a build without hiredis. */
#include "store/store_kinds.h"

kiln_status remote_store_create(struct common *common __attribute__((unused)), struct store **out)
{
    *out = NULL;
    return FAIL(KILN_ERROR_UNAVAILABLE,
                "a remote cache is configured, but this kiln was built without Redis; "
                "install the headers of hiredis and OpenSSL, and build with -Dredis=enabled, or unset KILN_REMOTE");
}
