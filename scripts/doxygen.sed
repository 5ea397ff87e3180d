# The reference leaves out millrace::detail, but the methods of Stream and Scope are declared in
# base classes there. So Doxygen is shown each of those at the end of its file, in another namespace.
s/public detail::([A-Za-z]+Operators)<[^>]*>/public families::\1/g
/^class [A-Za-z]+Operators \{/,/^\};/ {
  H
  s/^class .*/class Moved;/p
  d
}
$ {
  G
  s/\n(.*)/\nnamespace millrace { namespace families {\1\n}}/
}
