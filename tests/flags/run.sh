#!/bin/sh
# The sanitizers of g++ 12 cannot start under the wide address randomisation of newer kernels.
setarch -R true 2>/dev/null && exec setarch -R "$@"
exec "$@"
