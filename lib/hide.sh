#!/bin/sh
# Usage: hide.sh KILN_H. Prints C whose object hides each public function in whatever it is merged with.
sed -nE 's/^KILN_API .*[ *](kiln_\w+)\(.*/__asm__(".globl \1; .hidden \1");/p' "$1"
