/* Prints the host half of its input. */
#include <kiln.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

int main(void)
{
    char *text = NULL, *half = NULL;
    size_t capacity = 0;
    ssize_t size = getdelim(&text, &capacity, '\0', stdin);
    bool failed = size < 0 || kiln_host_half(text, (size_t)size, &half) != KILN_OK;
    fputs(failed ? kiln_error_message() : half, failed ? stderr : stdout);
    free(half);
    free(text);
    return failed;
}
