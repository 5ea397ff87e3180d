# Compiles SOURCE, which must fail with every message that its "says:" comments name.
list(TRANSFORM INCLUDES PREPEND -I)
list(REMOVE_ITEM INCLUDES -I/usr/include)
execute_process(COMMAND ${COMPILER} -std=c++20 -fsyntax-only ${INCLUDES} -x c++ ${SOURCE}
  ERROR_VARIABLE errors)
# The compiler quotes source lines, comments included.
string(REGEX REPLACE "// says: [^\n]*" "" errors "${errors}")
file(READ ${SOURCE} text)
string(REGEX MATCHALL "// says: [^\n]*" wanted "${text}")
foreach(line IN LISTS wanted)
  string(REPLACE "// says: " "" message "${line}")
  string(FIND "${errors}" "${message}" at)
  if(at EQUAL -1)
    message(SEND_ERROR "no error says: ${message}")
  endif()
endforeach()
