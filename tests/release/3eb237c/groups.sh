# What the cases share.
groups=('--workers 1' '--workers 2' '--workers 3' '--workers 2 --processes 2' '--workers 3 --processes 2')

# in_each_group COMMAND...: adds each group's flags in turn, and prints each output.
in_each_group() {
  local group
  for group in "${groups[@]}"; do
    echo "== $* $group"
    "$@" $group
  done
}

# in_any_group COMMAND...: the same for an output that must not depend on the group. Prints it once.
in_any_group() {
  local group
  echo "== $*"
  "$@" ${groups[0]} >first.out
  cat first.out
  for group in "${groups[@]:1}"; do
    "$@" $group >next.out
    diff -u --label "${groups[0]}" --label "$group" first.out next.out
  done
}
