#!/bin/bash
# Runs pipeline_parse, pipeline_aggregate and pipeline_print, each on CPUs of its own if there are
# three or more. Without FILE it makes up five minutes of readings.
#
#   examples/pipeline.sh PROGRAMS_FOLDER [FILE]
set -euo pipefail
bin=${1:?usage: pipeline.sh PROGRAMS_FOLDER [FILE]}
for program in parse aggregate print; do
  [[ -x $bin/pipeline_$program ]] || { echo "pipeline_$program is not in $bin" >&2; exit 2; }
done
readings=readings-$$
totals=totals-$$

cpus=()
for range in $(awk '/^Cpus_allowed_list/ { gsub(",", " ", $2); print $2 }' /proc/self/status); do
  mapfile -t -O "${#cpus[@]}" cpus < <(seq "${range%-*}" "${range#*-}")
done
case ${#cpus[@]} in
  1) parse=${cpus[0]} print=$parse aggregate=$parse ;;
  2) parse=${cpus[0]} print=$parse aggregate=${cpus[1]} ;;
  *) parse=${cpus[0]} print=${cpus[1]} aggregate=$(IFS=,; echo "${cpus[*]:2}") ;;
esac
echo "CPUs: parse $parse, aggregate $aggregate, print $print" >&2

if (($# > 1)); then
  exec 3<"$2"
else
  exec 3< <(awk 'BEGIN { for (s = 0; s < 300; s++) { print s, "east", 1; print s, "west", s } }')
fi

pids=()
trap 'kill "${pids[@]}" 2>/dev/null; wait; "$bin/millrace" rm "$readings" "$totals" 2>/dev/null' EXIT
set +e
taskset -c "$print" "$bin/pipeline_print" "$totals" &
pids+=($!)
taskset -c "$aggregate" "$bin/pipeline_aggregate" "$readings" "$totals" &
pids+=($!)
taskset -c "$parse" "$bin/pipeline_parse" "$readings" <&3 &
pids+=($!)

# A failure travels down the pipeline, so the last program's status speaks for all three.
wait "${pids[0]}"
status=$?
wait
pids=()
exit "$status"
