# Those that the release wrote, and then new ones from the same program.
cp -r "$release"/data/{flat,columnar} .
mkdir new
manual write-captures new --workers 3
for kind in flat columnar; do
  in_any_group manual replay-$kind $kind
  manual replay-$kind new/$kind --workers 2 | diff -u first.out -

  echo "== millrace replay $kind"
  millrace replay $kind $kind &
  millrace tail --times $kind | sort
  wait $!
done
