for program in takings daily-totals sums-by-timer delayed-ticks multicast observe; do
  in_each_group manual $program
done
for program in shops orbits ten-rounds; do
  in_any_group manual $program
done
printf 'a 100\nb 7\na 5000\na 160\nb 1806\n' >log.txt
in_any_group manual sessions log.txt
echo 'a' >>log.txt
manual sessions log.txt --workers 2 2>&1 | grep -o 'log.txt:6: expected a client and a time' || true

manual explain --workers 1
manual simulate
manual capture-words words
ls words

manual echo &
manual call
wait $!

mkfifo pipe
exec 3<>pipe
live_copy() {
  rm -f out
  printf 'one\ntwo\n' >&3
  manual live-copy /dev/fd/3 . "$@"
  cat out
}
in_any_group live_copy
