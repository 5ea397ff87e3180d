millrace numa-report "$release/data/numa-bench.json" --csv run.csv --html run.html >run.txt
cat run.csv

# The layout of the report and of the page may change. These are one figure from each section.
for text in 'release 0.1.0' 'AMD EPYC' 'one NUMA node' '73.4 ns' '193 ns' '18.7 GB/s' '90738 ns' '171 M records/s'; do
  echo "$text:" $(grep -lF "$text" run.txt run.html)
done
millrace numa-report "$release"/data/numa-bench.json{,} >compared.txt
grep -o -m 1 'within spread' compared.txt
