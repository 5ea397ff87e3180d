digest() { nexmark --events 30000 --print "$@" | cksum; }
nexmark --events 30000 --workers 2
in_any_group digest
