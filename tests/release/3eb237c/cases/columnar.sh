# The lines after the first count allocations, which depends on timing.
words() { columnar --rounds 25 "$@" | sed -n 1p; }
in_each_group words
