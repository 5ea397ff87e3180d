bash "$release/examples/pipeline.sh" "$programs"

printf '0 west 1\n59 east 2\n59 west 3\n130 east 4\n' >readings.txt
totals() {
  pipeline_parse readings <readings.txt &
  local parse=$!
  pipeline_aggregate readings totals "$@" &
  pipeline_print totals
  wait $parse && wait $!
}
in_any_group totals
